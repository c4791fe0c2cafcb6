"""Forks, signals and full disks, each in a process of its own."""

import os
import signal
import sys

import pytest
from cli_support import save_convnet, save_model, succeed
from support import require_driver, run_python

from clmlc.tools import opt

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


COMMAND = """
import os, signal, sys
from clmlc.tools import cli, opt

def run():
    main = opt.main if sys.argv[1] == "opt" else cli.main
    sys.exit(main(sys.argv[1 + (main is opt.main) :]))
"""


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (signal.SIGTERM, "compile m.onnx --target=cpu --shape=2x2 -o out/m.clmlc"),
        (signal.SIGHUP, "run m.onnx --device=Portable -o out"),
        (signal.SIGTERM, "profile m.onnx --dump out"),
    ],
)
def test_a_signal_during_a_write_leaves_no_file(square, monkeypatch, number, words):
    require_driver("Portable")
    monkeypatch.chdir(square.parent)
    os.mkdir("out")
    interrupt = f"""
replace = os.replace
def interrupted(source, destination):
    if destination.parent.name == "out" and destination.suffix != ".json":
        os.kill(os.getpid(), {number:d})
    replace(source, destination)
os.replace = interrupted
run()
"""
    assert run_python(COMMAND + interrupt, *words.split(), check=False).returncode == -number
    assert os.listdir("out") == []


def test_outputs_without_room_say_so_and_leave_the_old_ones(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "output_0.npy").write_bytes(b"old")
    code = """
import pathlib, sys, numpy, clmlc
from clmlc.tools.output_folder import write_outputs
limit_files()
try:
    write_outputs(pathlib.Path(sys.argv[1]), [numpy.ones(1), numpy.ones(100_000)])
except clmlc.Error as error:
    print(error)
"""
    message = run_python(LIMIT_FILES + code, tmp_path / "out").stdout
    assert message.endswith("output_1.npy: File too large\n")
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [b"old"]


def test_ir_rewritten_without_room_keeps_its_weights(tmp_path):
    ir = tmp_path / "m.mlir"
    succeed(save_convnet(tmp_path / "m.onnx"), "--shape=1x4x6x6", "-o", ir, main=opt.main)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    code = COMMAND + LIMIT_FILES.replace("2000", "12000") + "limit_files(); run()"
    child = run_python(code, "opt", ir, "-p", "to-opencl", "-o", ir, check=False)
    assert child.stderr == f"clml-opt: error: cannot write {ir}: File too large\n"
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_full_standard_output_is_one_error(square):
    code = COMMAND + "os.dup2(os.open('/dev/full', os.O_WRONLY), 1); run()"
    child = run_python(code, "opt", square, "--shape=2x2", check=False)
    message = "clml-opt: error: cannot write to standard output: No space left on device\n"
    assert (child.returncode, child.stderr) == (1, message)
