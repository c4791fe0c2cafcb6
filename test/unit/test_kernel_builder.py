"""Control flow, lanes and the kinds of memory, through the builder and the printer."""

import subprocess

import numpy as np
import pyopencl as cl
import pytest
from kernel_harness import Table, plan_of, run_tables
from support import require_driver, require_tool
from test_kernel_functions import DTYPES, table_of

from clmlc.dialects.dtypes import BFLOAT16
from clmlc.runtime.devices.selection import select_device

X = np.arange(-7, 9, dtype=np.float32) / 3
QUADS = X.reshape(-1, 4)


def swap_in_a_loop(k, x):
    first, second = k.loop(0, 3, 1, [x, k.apply("neg", x)], lambda _, pair: pair[::-1], unroll=2)
    return k.apply("sub", first, k.apply("add", second, second))


def carry_lanes_of_a_carried_vector(k, x):
    def step(_, carried):
        return [k.apply("neg", carried[0]), k.extract(carried[0], 1)]

    return k.broadcast(k.loop(0, 2, 1, [x, k.constant(0, np.float32)], step)[1], 4)


def reuse_a_value_after_its_scope(k, x):
    is_negative = k.apply("lt", k.extract(x, 0), k.constant(0, np.float32))
    (chosen,) = k.branch(is_negative, lambda: [k.apply("abs", x)], lambda: [x])
    return k.apply("add", chosen, k.apply("abs", x))


def swap_halves(k, x):
    return k.pack(k.halves(x)[::-1])


def reverse_a_mask(k, x):
    mask = k.apply("lt", x, k.constant(0, np.float32))
    mask = k.pack([k.extract(mask, lane) for lane in (3, 2, 1, 0)])
    return k.apply("select", mask, x, k.constant(-1, np.float32))


def through_array(kind, dtype):
    def expression(k, x):
        array = getattr(k, f"{kind}_array")(dtype, 9)
        k.store(array, None, 5, k.cast(x, dtype))
        k.barrier()
        (moved,) = k.loop(0, 3, 1, [array], lambda _, carried: [k.advance(carried[0], 2)])
        k.prefetch(k.arguments[0], None, 1 << 20)
        return k.cast(k.load(moved, None, -1, 4), np.float32)

    return expression


CASES = [
    (swap_in_a_loop, -X - 2 * X),
    (carry_lanes_of_a_carried_vector, np.repeat(-QUADS[:, 1], 4)),
    (reuse_a_value_after_its_scope, np.where(QUADS[:, :1] < 0, abs(QUADS), QUADS) + abs(QUADS)),
    (swap_halves, np.roll(QUADS, 2, axis=1)),
    (reverse_a_mask, np.where(QUADS[:, ::-1] < 0, QUADS, -1)),
    (through_array("local", np.float32), X),
    (through_array("local", np.float16), X.astype(np.float16)),
    (through_array("private", BFLOAT16), X.astype(BFLOAT16)),
    (through_array("private", bool), X != 0),
]


def table_of_cases():
    table = Table([X], 4)
    for expression, _ in CASES:
        table.add(np.float32, expression)
    return table


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_control_flow_lanes_and_arrays(driver, target):
    (results,) = run_tables([table_of_cases()], driver, target)
    for actual, (_, expected) in zip(results, CASES, strict=True):
        np.testing.assert_array_equal(actual, expected.astype(np.float32).ravel())


@pytest.mark.parametrize(("target", "triple"), [("cpu", "x86_64"), ("nvidia", "nvptx64--nvidiacl")])
def test_programs_are_opencl_1_2_without_warnings(target, triple):
    tables = [table_of(dtype, lanes)[0] for dtype in DTYPES for lanes in (1, 16)]
    programs = plan_of([table_of_cases(), *tables], target).programs
    command = [require_tool("clang"), "-x", "cl", "-cl-std=CL1.2", "-target", triple]
    # Unlike the header, clang 14's own table of built-ins ties vload_half to cl_khr_fp16.
    command += ["-cl-no-stdinc", "-include", "opencl-c.h"]
    command += ["-Xclang", "-cl-ext=-cl_khr_fp16", "-Wall", "-Werror", "-fsyntax-only", "-"]
    for program in programs:
        subprocess.run(command, input=program, text=True, check=True)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_intel_does_not_vectorise_across_work_items():
    """That vectoriser has miscompiled addresses such as `id / 2 % 2 * 6`."""
    table = Table([X], 1)
    table.add(np.float32, lambda k, x: k.apply("neg", x))
    source = plan_of([table], "mali").programs[0].replace("size(1, 1, 1)", "size(16, 1, 1)")
    device = select_device(require_driver("Intel"))

    def log_of(text):
        program = cl.Program(cl.Context([device]), text).build(cache_dir=False)
        return program.get_build_info(device, cl.program_build_info.LOG)

    assert "successfully vectorized" in log_of(source.replace("\nSEPARATE_WORK_ITEMS\n", "\n"))
    assert "successfully vectorized" not in log_of(source)
