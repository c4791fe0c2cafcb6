"""Session extensions, and record and replay."""

import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal
from plans import WEIGHTS, chain_input, chain_plan
from support import require, run_python

import clmlc
from clmlc.runtime.devices.selection import list_devices
from clmlc.runtime.execution.command_buffer import EXTENSION, is_known_revision
from clmlc.runtime.execution.replay import TRIALS, Race, Replay


def open_session(device, **keywords):
    one, other = (clmlc.Module.from_plan(chain_plan(rows, 20)) for rows in (64, 4096))
    argument = replace(one.signature.inputs[0], shape=("rows", 4))
    signature = replace(one.signature, inputs=(argument,))
    module = clmlc.Module(signature, one.variants + other.variants)
    return clmlc.InferenceSession(module, device=device, **keywords)


def run_and_check(session, seed):
    x = chain_input(64 if seed % 3 else 4096, seed)
    assert_array_equal(session.run(None, {"x": x})[0], x * WEIGHTS + 20)


def device_of(driver, *, command_buffers):
    for info in list_devices():
        if driver in info.platform and (EXTENSION in info.device.extensions) == command_buffers:
            return info.device
    return None


@pytest.mark.parametrize("platform", ["Intel", "Portable"])
def test_command_buffers_replay_on_any_thread_with_new_inputs(platform):
    device = device_of(platform, command_buffers=True)
    require(device, f"no {platform} driver with command buffers, such as Debian's pocl-opencl-icd")
    with open_session(device, replay="command-buffer") as session:
        run_and_check(session, 0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_and_check, itertools.repeat(session), range(40)))
        replay = session.extension(Replay)
        assert replay.command_buffers == 2
    assert replay.command_buffers == 0


@pytest.mark.parametrize("shared", [True, False])
def test_threads_run_shared_and_separate_sessions(driver, shared):
    common = open_session(driver)

    def work(thread):
        session = common if shared else open_session(driver)
        for run in range(25):
            run_and_check(session, 100 * thread + run)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_runs_and_sessions(driver):
    code = """
import mmap, sys, test_replay
def grown(action, times):
    sizes = []
    for _ in range(2):
        for _ in range(times):
            action()
        sizes.append(int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE)
    return sizes[1] - sizes[0]
session = test_replay.open_session(sys.argv[1])
print(grown(lambda: test_replay.run_and_check(session, 1), 300))
print(grown(lambda: test_replay.run_and_check(test_replay.open_session(sys.argv[1]), 0), 10))
"""
    assert max(map(int, run_python(code, driver).stdout.split())) < 4 << 20


def test_a_driver_without_command_buffers_says_so():
    device = device_of("Portable", command_buffers=False)
    require(device, "PoCL's wheel is not installed")
    with pytest.raises(clmlc.Error, match=f"no usable {EXTENSION}"):
        open_session(device, replay="command-buffer")


def test_only_known_revisions_are_used():
    assert all(map(is_known_revision, [(0, 9, 0), (0, 9, 6), (1, 0, 0)]))
    assert not any(map(is_known_revision, [(0, 8, 0), (0, 9, 9), (2, 0, 0)]))


@pytest.mark.parametrize(("rival_cost", "winner"), [(1, "rival"), (3, "safe"), (None, "safe")])
def test_the_faster_recording_is_kept(rival_cost, winner):
    log = []
    costs = {"safe": 2, "rival": rival_cost}

    def make_rival():
        if rival_cost is None:
            raise clmlc.Error("refused")
        return lambda: log.append("rival")

    race = Race(lambda: log.append("safe"), make_rival, list, lambda: sum(map(costs.get, log)))
    for _ in range(2 * TRIALS + 10):
        race()
    assert len(log) == 2 * TRIALS + 10
    assert log[-5:] == [winner] * 5


class Counter:
    def __init__(self, engine, log):
        self.engine, self.log = engine, log
        log.append("made")

    def close(self):
        self.log.append("closed")


@pytest.mark.parametrize("ending", ["close", "collect"])
def test_an_extension_is_made_once_and_closed_once(default_driver, ending):
    log, other_log = [], []
    session, other = open_session(default_driver), open_session(default_driver)
    assert session.extension(Counter, log) is session.extension(Counter, log)
    assert other.extension(Counter, other_log) is not session.extension(Counter, log)
    if ending == "close":
        session.close()
        session.close()
        with pytest.raises(clmlc.Error, match="closed"):
            run_and_check(session, 0)
    del session
    gc.collect()
    assert (log, other_log) == (["made", "closed"], ["made"])
    run_and_check(other, 0)


def test_a_failing_extension_does_not_keep_others_open(default_driver):
    class Failing(Counter):
        def close(self):
            raise RuntimeError("cannot close")

    log = []
    session = open_session(default_driver)
    session.extension(Counter, log)
    session.extension(Failing, [])
    with pytest.raises(RuntimeError, match="cannot close"):
        session.close()
    assert log == ["made", "closed"]
