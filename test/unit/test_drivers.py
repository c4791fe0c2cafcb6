"""Finding drivers, choosing a device, and describing it as a target."""

import subprocess
import sys

import pytest
from support import require, require_driver, require_tool, run_python

import clmlc
from clmlc.runtime.devices import processor, rules, selection, verdicts
from clmlc.runtime.devices.drivers import installation_advice, load_drivers
from clmlc.runtime.devices.selection import list_devices, select_device
from clmlc.runtime.devices.targets import gpu_target, target_for

RUN_CHAIN = """
import sys, clmlc, plans
try:
    session = clmlc.InferenceSession(clmlc.Module.from_plan(plans.chain_plan()), device=sys.argv[1])
    print(session.run(None, {"x": [[1] * 4] * 2})[0][0], session.device.platform.name)
except clmlc.Error as error:
    print(error)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's ICD loader")


def test_a_platform_name_beats_a_device_name(driver):
    assert driver.lower() in select_device(driver.upper()).platform.name.lower()


def test_indices_are_those_of_the_listing(default_driver):
    listing = list_devices()
    working = [info for info in listing if info.problem is None]
    assert [info.device for info in listing if info.default] == [working[0].device]
    for info in working:
        assert select_device(info.index) == select_device(str(info.index)) == info.device


@pytest.mark.parametrize("choice", ["no such device", 99, "42", -1])
def test_an_unknown_device_lists_the_known_ones(default_driver, choice):
    with pytest.raises(clmlc.Error, match=r"no device matches .*\n  0: "):
        select_device(choice)


def test_pyopencl_ctx_decides_unless_a_device_is_given(driver, default_driver, monkeypatch):
    expected = select_device(driver)
    position = load_drivers().platforms.index(expected.platform)
    for setting in (driver, f"{position}:0"):
        monkeypatch.setenv("PYOPENCL_CTX", setting)
        assert select_device() == expected
    monkeypatch.setenv("PYOPENCL_CTX", "nothing")
    assert select_device(default_driver).platform.name == default_driver
    with pytest.raises(clmlc.Error, match="PYOPENCL_CTX='nothing'"):
        select_device()


def test_a_device_that_fails_its_probe_is_passed_over(monkeypatch, tmp_path):
    require_driver("Intel"), require_driver("Portable")
    monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path))
    probed = []

    def child(arguments, settings):
        probed.append(arguments[0])
        return None if "Portable" in arguments[0] else "it crashed"

    monkeypatch.setattr(verdicts, "_run_child", child)
    assert "Portable" in select_device().platform.name
    assert "Intel(R) OpenCL" in probed
    probed.clear()
    assert "Portable" in select_device().platform.name
    assert probed == []
    with pytest.raises(clmlc.Error, match="it crashed"):
        select_device("Intel")


@pytest.mark.parametrize(("clang", "is_refused"), [(14, True), (15, False)])
def test_an_old_pocl_that_compiles_for_another_processor_is_refused(clang, is_refused, monkeypatch):
    device = select_device(require_driver("Portable"))
    posing = f"#undef __AVX512F__\n#undef __clang_major__\n#define __clang_major__ {clang}\n"
    guard = "#undef __x86_64__\n#define __x86_64__ 1\n" + posing + rules.POCL_GUARD
    monkeypatch.setattr(selection, "source_guard", lambda _: guard)
    problem = selection._problem(load_drivers(), device, retry=False)
    assert problem == (rules.MISMATCHED_POCL if is_refused else None)


def test_every_cpu_driver_that_is_said_to_work_has_a_sound_library(default_driver):
    """The other tests take one PoCL, but several may be installed."""
    code = """if True:
        import sys, numpy as np, onnx_text, support
        graph = "g (int64[64] i, float[64] x) => (y) { f = Cast <to = 1> (i)  y = Pow (x, f) }"
        feeds = {"i": np.arange(64) % 3, "x": onnx_text.normal(64)}
        support.assert_matches_reference(onnx_text.parse(graph), feeds, device=sys.argv[1])
    """
    working = [each for each in list_devices() if each.kind == "cpu" and not each.problem]
    assert working
    for each in working:
        run_python(code, each.index)


@linux_only
def test_a_driver_that_crashes_on_loading_is_passed_over(default_driver, tmp_path):
    (tmp_path / "bad.c").write_text(
        "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }\n"
    )
    command = [require_tool("cc"), "-shared", "-fPIC", "-o", "libbad.so", "bad.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    child = run_python(RUN_CHAIN, default_driver, OCL_ICD_FILENAMES=tmp_path / "libbad.so")
    assert child.stdout.strip() == f"[4. 5. 6. 7.] {default_driver}"


@linux_only
def test_without_a_driver_the_error_says_what_to_install(tmp_path):
    child = run_python(RUN_CHAIN, "cpu", OCL_ICD_VENDORS=tmp_path / "none", OCL_ICD_FILENAMES="")
    assert "no working OpenCL device" in child.stdout
    assert "pocl-opencl-icd" in child.stdout


def test_advice_suits_the_system():
    assert "apt" not in installation_advice("win32") + installation_advice("darwin")
    assert "intel-opencl-rt" in installation_advice("win32")


def test_intel_loads_after_the_application_has_used_pyopencl():
    require_driver("Intel")
    child = run_python("import pyopencl; pyopencl.get_platforms()" + RUN_CHAIN, "Intel")
    assert child.stdout.startswith("[4. 5. 6. 7.] Intel")


def test_caches_that_cannot_be_written_only_cost_time(tmp_path):
    require_driver("Portable")
    blocked = tmp_path / "file"
    blocked.touch()
    child = run_python(RUN_CHAIN, "Portable", XDG_CACHE_HOME=blocked, CLMLC_CACHE_DIR=blocked / "c")
    assert (child.stdout[:22], child.stderr) == ("[4. 5. 6. 7.] Portable", "")


@linux_only
def test_a_fork_gets_an_error_and_not_a_hang():
    require_driver("Portable")
    fork = "\nimport os\nsys.stdout.flush()\nif os.fork(): os.wait(); os._exit(0)"
    child = run_python(RUN_CHAIN + fork + RUN_CHAIN + "sys.stdout.flush(); os._exit(0)", "Portable")
    assert 'get_context("spawn")' in child.stdout.splitlines()[1]


@linux_only
def test_threads_follow_the_affinity(driver):
    require(processor.usable_cores() > 1, "the machine has one core")
    code = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from clmlc.runtime.devices.selection import select_device
print(select_device(sys.argv[1]).max_compute_units)
"""
    assert run_python(code, driver).stdout.strip() == "1"


def test_the_tightest_cgroup_quota_counts(tmp_path):
    for name, text in {
        "a/cpu.max": "250000 100000",
        "a/b/cpu.max": "max 100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert processor.cgroup_quota(tmp_path, "0::/a/b") == 3
    assert processor.cgroup_quota(tmp_path, "4:memory:/a\n3:cpu,cpuacct:/docker/1") == 1
    assert processor.cgroup_quota(tmp_path, "0::/") is None


@pytest.mark.parametrize(
    ("identification", "name"),
    [
        ("qualcomm adreno(tm) opencl 2.0 adreno(tm) 650 qualcomm", "adreno-650"),
        ("qualcomm adreno(tm) opencl 2.0 adreno(tm) 695 qualcomm", "adreno-650"),
        ("qualcomm adreno(tm) 750 opencl 3.0 adreno(tm) 750 qualcomm", "adreno-740"),
        ("qualcomm adreno(tm) opencl 3.0 qualcomm", "adreno-650"),
        ("fd740 opencl 3.0 qualcomm", "adreno-740"),
        ("fd830 opencl 3.0 mesa", "adreno-830"),
        ("immortalis-g715 opencl 3.0 arm", "mali"),
        ("mali-g71 opencl 2.0 arm", "mali"),
        ("intel(r) uhd graphics 620 opencl 3.0 neo", "intel-gpu"),
        ("nvidia h100 opencl 3.0 cuda", "nvidia"),
        ("gfx1030 opencl 2.0 advanced micro devices", "gpu"),
    ],
)
def test_gpus_get_the_nearest_named_target(identification, name):
    assert gpu_target(identification).name == name


def test_the_automatic_target_of_a_cpu(driver):
    device = select_device(driver)
    target = target_for(device)
    assert (target.kind, target.textures) == ("cpu", False)
    assert target.vector_lanes == device.native_vector_width_float
    assert 1 <= target.compute_units <= processor.usable_cores()
