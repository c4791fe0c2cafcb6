"""Forks, signals and full disks, each in a process of its own."""

import sys

import pytest
from cli_support import save_model
from support import require_driver, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's processes")

FORK_DURING_A_RUN = """
import os, signal, sys, threading
import numpy as np
import clmlc

session = clmlc.InferenceSession(sys.argv[1], device=sys.argv[2])
feeds = {"x": np.ones((256, 256), np.float32)}
running, stop = threading.Event(), threading.Event()

def keep_running():
    with session.extension(lambda engine: engine.lock):  # No fork falls between two runs.
        while not stop.is_set():
            session.run(None, feeds)
            running.set()

thread = threading.Thread(target=keep_running)
thread.start()
running.wait()
if not os.fork():
    signal.alarm(20)
    for use in (
        lambda: session.run(None, feeds),
        lambda: session.run(None, {"x": np.ones((2, 2), np.float32)}),
        lambda: clmlc.InferenceSession(sys.argv[1], device=session.device),
    ):
        try:
            use()
        except clmlc.Error as error:
            print(error)
    session.close()
    sys.exit(0)
status = os.wait()[1]
stop.set()
thread.join()
print(status, session.run(None, feeds)[0][0, 0])
"""

LIMIT_FILES = """
import resource
def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
"""


@pytest.fixture
def square(tmp_path):
    graph = "g (float[N, N] x) => (float[N, N] y) { y = MatMul (x, x) }"
    return save_model(tmp_path / "m.onnx", graph)


def test_a_child_forked_during_a_run_gets_errors_and_can_exit(square, driver):
    *errors, ending = run_python(FORK_DURING_A_RUN, square, driver).stdout.splitlines()
    assert ending == "0 256.0"
    assert len(errors) == 3 and all('get_context("spawn")' in error for error in errors)


@pytest.mark.parametrize("moment", ["start", "build"])
def test_pocl_without_room_gives_an_error_that_says_so(square, moment):
    require_driver("Portable")
    code = """
import sys, numpy, clmlc
try:
    if sys.argv[2] == "start":
        limit_files()
    session = clmlc.InferenceSession(sys.argv[1], device="Portable")
    limit_files()
    session.run(None, {"x": numpy.ones((3, 3), numpy.float32)})
except clmlc.Error as error:
    print(error)
"""
    message = run_python(LIMIT_FILES + code, square, moment).stdout
    assert "File too large" in message and "POCL_CACHE_DIR" in message
    assert "Install" not in message
