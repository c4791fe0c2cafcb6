"""Shuffles and matrix products. Without the instructions, their portable forms run."""

import re
import subprocess
from dataclasses import replace

import exported
import gpu_layers
import pytest
from networks import Network, with_open_axes
from onnx.reference import ReferenceEvaluator
from support import assert_close, reference_outputs, require_driver

import clmlc
from clmlc.runtime.devices import probe
from clmlc.runtime.devices.facts import facts_of
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.devices.targets import build_options, offers_of, target_for
from clmlc.runtime.instructions import waves
from clmlc.runtime.instructions.spelling import SELF_TEST_ITEMS, SETTING
from clmlc.runtime.instructions.table import candidates
from clmlc.target import MATRIX_PRODUCTS, SHUFFLES, named_target

TARGET = "nvidia-sm80"
KINDS = ("f16", "us", "ss")
PORTABLE = "\n".join([waves.portable_shuffle(), *map(waves.portable_matrix, KINDS)])
CLAIMS_MATRICES = "\n#define clmlc_wave_matrix_f16 clmlc_wave_matrix_f16\n"


def self_test(driver, source):
    device = select_device(driver)
    source += waves.WAVES.self_test
    probe.run_self_test(device, source, build_options(device), str(SELF_TEST_ITEMS))


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_the_portable_forms_and_the_devices_own_pass_the_self_test(default_driver):
    self_test(default_driver, PORTABLE + CLAIMS_MATRICES)
    for spelling in candidates(waves.WAVES, offers_of(select_device(default_driver))):
        self_test(default_driver, spelling.source)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("item ^ mask", "item ^ mask % 16"), ("2 + i % 2", "3 - i % 2"), ("as_uchar8", "as_char8")],
)
def test_the_self_test_finds_a_wrong_lane_or_sign(default_driver, right, wrong):
    with pytest.raises(SystemExit, match="wrong results"):
        self_test(default_driver, PORTABLE.replace(right, wrong) + CLAIMS_MATRICES)


@pytest.mark.parametrize("seed", range(3))
def test_products_on_matrix_units_are_right(default_driver, monkeypatch, seed):
    chosen = gpu_layers.choose_matrix_units(monkeypatch, seed)
    model, feeds = gpu_layers.matrix_products()
    # Without VNNI, ONNX Runtime's products of bytes saturate.
    expected = ReferenceEvaluator(model).run(None, feeds)
    with clmlc.InferenceSession(model, device=default_driver, target=TARGET, precision="fp16") as s:
        assert_close(s.run(None, feeds), expected, "fp16")
    assert len(chosen) >= 9 and any(each.team > 1 for each in chosen)


def test_a_product_of_any_size_on_matrix_units(default_driver, monkeypatch):
    chosen = gpu_layers.choose_matrix_units(monkeypatch, seed=0)
    net = Network()
    x = net.input(1, 8, 16)
    wide = net.op("MatMul", x, net.random(16, 20))
    model = net.model(net.op("MatMul", net.op("Transpose", wide, perm=[0, 2, 1]), x))
    model = with_open_axes(model, None, "length")
    options = {"target": TARGET, "precision": "fp16", "shapes": {"input0": "1x1..300x16"}}
    with clmlc.InferenceSession(clmlc.compile(model, **options), device=default_driver) as session:
        for length in (1, 17, 131):
            feeds = {"input0": net.random(1, length, 16)}
            assert_close(session.run(None, feeds), reference_outputs(model, feeds), "fp16")
    assert len(chosen) >= 2


def test_floats_never_go_to_matrix_units():
    net = Network()
    model = net.model(net.op("MatMul", net.input(256, 256), net.random(256, 256)))
    for precision, expected in (("fp32", False), ("fp16", True)):
        programs = (
            clmlc.compile(model, target=TARGET, precision=precision).variants[0].plan.programs
        )
        assert any("clmlc_wave_matrix" in each for each in programs) == expected


def reductions():
    net = Network()
    pooled = net.op("GlobalMaxPool", net.conv(net.input(1, 4, 30, 30), 4, 8, size=1))
    return net.model(*gpu_layers.reductions(net), pooled), net.feeds


@pytest.mark.parametrize("name", ["own", "portable"])
def test_teams_that_shuffle_are_right(driver, monkeypatch, name):
    if name == "portable":
        monkeypatch.setenv(SETTING, name)
    model, feeds = reductions()
    module = clmlc.compile(model, target=TARGET)
    assert (
        sum(each.count("clmlc_wave_shuffle(as_int") for each in module.variants[0].plan.programs)
        > 20
    )
    with clmlc.InferenceSession(module, device=driver) as session:
        assert_close(session.run(None, feeds), reference_outputs(model, feeds))


def test_the_c_runner_tests_a_spelling_in_whole_work_groups(runner, tmp_path):
    """Forcing a spelling makes it an error to fall back."""
    model, feeds = reductions()
    clmlc.compile(model, target=TARGET).save(path := tmp_path / "model.clmlc")
    arguments = runner, path, list(feeds.values()), tmp_path, "--device", require_driver("Intel")
    result = exported.run(*arguments, **{SETTING: "intel_shuffle"})
    assert_close(result.outputs, reference_outputs(model, feeds))


@pytest.mark.parametrize(("major", "features"), [(7, {SHUFFLES}), (8, {SHUFFLES, MATRIX_PRODUCTS})])
def test_a_cards_generation_decides_its_features(default_driver, major, features):
    card = replace(
        facts_of(select_device(default_driver)),
        **{"name": "NVIDIA card", "platform": "NVIDIA CUDA", "type": 4},
        extensions="cl_nv_device_attribute_query",
        compute_capability_major_nv=major,
    )
    assert set(target_for(card).features) & set(named_target(TARGET).features) == features


def test_the_ptx_compiles(tmp_path):
    """Clang checks the operands. benchmarks/ptx_counts.py also assembles it."""
    (mma,) = (each for each in waves.WAVES.spellings if each.name == "mma")
    (source := tmp_path / "test.cl").write_text(mma.source + waves.WAVES.self_test)
    flags = "-cl-std=CL1.2 -Xclang -finclude-default-header -target nvptx64-nvidia-nvcl -O1 -S -o -"
    command = [exported.require_compiler("clang"), *flags.split(), "-march=sm_80", source]
    command += ["-Xclang", "-cl-ext=+all"]
    ptx = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    shapes = set(re.findall(r"mma\.sync\.aligned\.(\w+)\.row\.col\.\w+\.(\w+)", ptx))
    assert shapes == {("m16n8k16", "f16"), ("m16n8k32", "u8"), ("m16n8k32", "s8")}
    assert ptx.count("shfl.sync.bfly") == 5
