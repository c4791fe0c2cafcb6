"""Small plans written by hand, so that the runtime is tested apart from the compiler."""

from dataclasses import replace

import numpy as np

from clmlc._common.storage import Block
from clmlc._common.ties import Tie
from clmlc.runtime.plan import Call, Check, Image, Launch, Plan, Port, Region, StoredTensor, Texture
from clmlc.runtime.sizing import Formula, InputSize, SizedLaunch, SizedTensor, SizeGuard, Sizing
from clmlc.target import NAMED_TARGETS

SOURCE = """
kernel void scale(global const float *x, global const float *w, global float *y) {
  y[get_global_id(0)] = x[get_global_id(0)] * w[get_global_id(0) % 4];
}
kernel void increment(global const float *x, global float *y) {
  y[get_global_id(0)] = x[get_global_id(0)] + 1.0f;
}
kernel void is_negative(global const float *x, global uchar *y) { y[0] = x[0] < 0; }
"""
TEXTURE_SOURCE = """
kernel void to_image(global const float *x, write_only image2d_t y) {
  int i = get_global_id(0);
  write_imagef(y, (int2)(i % 2, i / 2), (float4)(x[i], x[4 + i], x[8 + i], 0.0f));
}
kernel void from_image(read_only image2d_t x, read_only image2d_t w, global float *y) {
  const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
  int i = get_global_id(0);
  float4 v = read_imagef(x, nearest, (int2)(i % 2, i / 2)) * read_imagef(w, nearest, (int2)(0, 0));
  y[i] = v.x; y[4 + i] = v.y; y[8 + i] = v.z;
}
"""
WEIGHTS = np.array([1, 2, 3, 4], np.float32)


def chain_plan(rows=2, increments=3, target="cpu"):
    """y = x * WEIGHTS + increments, for x of shape [rows, 4]."""
    size = rows * 16
    slot = -(-size // 512) * 512
    tensors = [
        StoredTensor((rows, 4), "float32", "input", size, name="x"),
        StoredTensor((4,), "float32", "constant", 16, constant="weights"),
        *(
            StoredTensor((rows, 4), "float32", "arena", size, i % 2 * slot)
            for i in range(increments)
        ),
        StoredTensor((rows, 4), "float32", "output", size, name="y"),
    ]
    grid = (rows * 4,), (4,)
    steps = [Launch(0, "scale", (0, 1, 2), 2, *grid, ("mul",), rows * 4)]
    steps += [
        Launch(0, "increment", (2 + i, 3 + i), 1, *grid, (f"add{i}",), rows * 4)
        for i in range(increments)
    ]
    last = len(tensors) - 1
    return Plan(
        NAMED_TARGETS[target],
        "fp32",
        tuple(tensors),
        (Port("x", 0),),
        (Port("y", last),),
        (SOURCE,),
        tuple(steps),
        (Region("main", "opencl", 0, len(steps), (0,), (last,)),),
        2 * slot,
        constants={"weights": WEIGHTS},
    )


def chain_input(rows=2, seed=0):
    return np.random.default_rng(seed).integers(100, size=(rows, 4)).astype(np.float32)


def checked_plan():
    """The chain, which fails if the first element of x is negative."""
    plan = chain_plan()
    flag = len(plan.tensors)
    return replace(
        plan,
        tensors=(*plan.tensors, StoredTensor((1,), "bool", "output", 1)),
        steps=(*plan.steps, Launch(0, "is_negative", (0, flag), 1, (1,), (1,))),
        regions=(replace(plan.regions[0], stop=len(plan.steps) + 1),),
        checks=(Check(flag, "x starts below zero"),),
    )


def call_plan():
    """The chain, with its second step done by a call that has a body."""
    plan = chain_plan()
    call = Call("toy", b"\x00payload", (2,), (3,), ("add0",), (chain_plan(increments=1),))
    return replace(
        plan,
        steps=(plan.steps[0], call, *plan.steps[2:]),
        regions=(
            Region("before", "clml", 0, 1, (0,), (2,), 2, {"ops": [{"weights": "weights"}]}),
            Region("call", "toy", 1, 2, (2,), (3,)),
            Region("after", "opencl", 2, 4, (3,), (5,)),
        ),
    )


def texture_plan(row_pitch=1024):
    """y = x * WEIGHTS[:3] along the channels, for x of shape [3, 2, 2], through an image."""
    in_image = {"scope": "global.texture", "block": Block(0, 4)}
    tensors = (
        StoredTensor((3, 2, 2), "float32", "input", 48),
        StoredTensor(
            (3, 2, 2), "float32", "arena", 64, texture=Texture(2, 2, 0, row_pitch), **in_image
        ),
        StoredTensor(
            (4,), "float32", "constant", 16, 0, "weights", texture=Texture(1, 1), **in_image
        ),
        StoredTensor((3, 2, 2), "float32", "output", 48),
    )
    return Plan(
        NAMED_TARGETS["adreno-740"],
        "fp32",
        tensors,
        (Port("x", 0),),
        (Port("y", 3),),
        (TEXTURE_SOURCE,),
        (
            Launch(0, "to_image", (0, 1), 1, (4,), (1,)),
            Launch(0, "from_image", (1, 2, 3), 2, (4,), (1,)),
        ),
        (Region("main", "opencl", 0, 2, (0,), (3,)),),
        0,
        2 * row_pitch,
        (Image(3, 5, "float32"),),
        features=("images",),
        constants={"weights": WEIGHTS},
    )


def variable_plan(high=64):
    """As `chain_plan`, for 1 to `high` rows, but not for 7 to 9."""
    plan = chain_plan()
    rows, zero, four, floats, size = range(5)
    formulas = [
        *(Formula("constant", 0), Formula("constant", 4)),
        *(Formula("mul", rows, four), Formula("mul", floats, four)),
        *(Formula("constant", -7), Formula("add", rows, 5)),
        *(Formula("constant", 3), Formula("floordiv", 6, 7), Formula("mul", 8, 8)),
        *(Formula("constant", -1), Formula("add", 9, 10)),
    ]
    after = {0: (), 2: (), 4: (), 3: (2, 4), 5: ()}
    sizing = Sizing(
        (InputSize("rows", 0, 0, 1, 2, high),),
        tuple(formulas),
        (SizeGuard(11, False, True, "the chain needs floordiv(rows - 7, 3) != 0"),),
        len(plan.tensors),
        tuple(SizedTensor(i, (rows, four), size, zero, zero, after[i]) for i in after),
        tuple(SizedLaunch(step, (floats,), floats) for step in range(len(plan.steps))),
    )
    buffer = StoredTensor((1,), "int32", "input", 4)
    return replace(plan, tensors=(*plan.tensors, buffer), sizing=sizing)


def tied_plan():
    """The chain, with y as the next x. It claims to append, though it adds no row."""
    return replace(chain_plan(), ties=(Tie("y", "x", 0, in_place=True),))
