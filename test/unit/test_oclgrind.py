"""Oclgrind simulates every family of generated kernel, and reports invalid accesses and races.

It replaces the OpenCL library of a whole process, so each check runs this file as a program.
Scans, scatters and top-k have their own check, in test_sequential_kernels.py.
"""

import runpy
import sys
from itertools import cycle

import gpu_layers
import numpy as np
import pyopencl as cl
import pytest
from cli_support import ROOT
from networks import Network
from onnx_text import normal, parse
from support import assert_matches_reference, oclgrind_report, require_tool

import clmlc
from clmlc.lowering.kernels.builder import KernelBuilder
from clmlc.passes.compute.winograd import cost
from clmlc.passes.compute.winograd.transforms import F2, F4
from clmlc.runtime.memory.allocator import Memory
from clmlc.tools.random_graphs.generate import variable_case
from clmlc.tools.random_graphs.variable_checks import check_sizes


def simulate(*scenarios):
    return oclgrind_report(__file__, *(scenario.__name__ for scenario in scenarios))


def check(model, feeds, target, **options):
    assert_matches_reference(
        model, feeds, device="Oclgrind", target=target, clml_version=0, **options
    )


def force_winograd(patch, *wanted):
    """A window that those transforms do not suit gets its largest."""

    def best(conv, target):
        found = conv.transforms(target)
        return wanted if wanted in found else found[-1]

    patch.setattr(cost, "best_transforms", best)


def textures(patch):
    check(*gpu_layers.every_family(), "adreno-740")


def local_memory_tiles_and_teams(patch):
    chosen = gpu_layers.choose_later_candidates(patch, seed=3)
    check(*gpu_layers.every_family(), "gpu")
    assert any(each.staged and each.prefetch for each in chosen)


def cpu_groups_and_winograd(patch):
    force_winograd(patch, F2, F4)
    model, feeds = gpu_layers.every_family()
    check(model, feeds, "cpu")


def winograd_in_textures_and_halves(patch):
    force_winograd(patch, F2, F2)
    net = Network()
    model = net.model(*gpu_layers.windows(net))
    check(model, net.feeds, "adreno-740", precision="fp16-compute")


def matrix_units_and_shuffles(patch):
    gpu_layers.choose_matrix_units(patch, seed=0)
    net = Network()
    x = net.op("MatMul", net.conv(net.input(1, 5, 3, 7), 5, 9), net.random(7, 5))
    model = net.model(net.op("Softmax", net.op("Flatten", x)))
    check(model, net.feeds, "nvidia-sm80", precision="fp16")


def variable_sizes(patch, seeds=range(6), targets=("cpu", "adreno-740", "gpu")):
    for seed, target in zip(seeds, cycle(targets)):
        failure, _ = check_sizes(
            variable_case(seed, max_steps=3), seed % 2 == 1, device="Oclgrind", target=target
        )
        assert failure is None, (seed, failure)


def suppression_and_loops(patch):
    patch.setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
    model = parse(
        """g (float[1, 70, 4] boxes, float[1, 2, 70] scores, float[6, 1, 3] x) => (kept, y) {
            kept = NonMaxSuppression(boxes, scores, most, overlap)
            y = GRU<hidden_size = 3>(x, w, w)
        }""",
        most=np.int64([9]),
        overlap=np.float32([0.1]),
        w=normal(1, 9, 3),
    )
    feeds = {"boxes": normal(1, 70, 4), "scores": normal(1, 2, 70), "x": normal(6, 1, 3)}
    for target in ("cpu", "gpu"):
        check(model, feeds, target)


def run_a_product(patch):
    gpu_layers.choose_later_candidates(patch, seed=0)
    net = Network()
    model = net.model(net.op("MatMul", net.input(9, 36), net.random(36, 12)))
    with clmlc.InferenceSession(model, device="Oclgrind", target="gpu") as session:
        session.run(None, net.feeds)


def missing_barriers(patch):
    patch.setattr(KernelBuilder, "barrier", lambda self, global_memory=False: None)
    run_a_product(patch)


def loads_past_the_weights(patch):
    load = KernelBuilder.load

    def shifted(self, buffer, base, offset=0, lanes=1, aligned=False):
        return load(self, buffer, base, offset + 8 * (buffer is self.arguments[1]), lanes, aligned)

    patch.setattr(KernelBuilder, "load", shifted)
    run_a_product(patch)


@pytest.mark.thorough
def test_no_kernel_family_has_an_invalid_access_or_a_race():
    assert simulate(textures, local_memory_tiles_and_teams, cpu_groups_and_winograd) == ""


@pytest.mark.thorough
def test_nor_have_halves_and_what_waves_do_together():
    assert simulate(winograd_in_textures_and_halves, matrix_units_and_shuffles) == ""


@pytest.mark.thorough
def test_kernels_for_variable_sizes_have_no_invalid_access_or_race():
    assert simulate(variable_sizes, suppression_and_loops) == ""


def test_planted_faults_are_found():
    report = simulate(loads_past_the_weights, missing_barriers)
    assert "Invalid read" in report
    assert "data race at local memory" in report


def test_the_traffic_benchmark_counts_what_a_tile_reads():
    """Tiles of 16 to 32 outputs read 1.5 to 2 bytes for each multiply-add, texels included."""
    require_tool("oclgrind")
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "gpu_traffic.py"))
    assert 1.5 <= benchmark["bytes_per_multiply_add"]("adreno-740", "matmul") <= 8 / 3


def separate_buffer(arena, offset, size):
    """Oclgrind does not see an overrun of a sub-buffer that stays inside its parent."""
    return Memory(cl.Buffer(arena.buffer.context, cl.mem_flags.READ_WRITE, max(size, 1)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with pytest.MonkeyPatch.context() as patches:
            patches.setenv("CLMLC_CACHE_MIB", "0")
            patches.setattr(Memory, "part", separate_buffer)
            globals()[name](patches)
