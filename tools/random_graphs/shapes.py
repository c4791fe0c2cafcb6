"""Recipes that read the sizes of a value as the graph runs, as exported models do."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from clmlc.tools.random_graphs.draft import Draft, Value, filled, require

_END = 2**63 - 1


def _size(draft: Draft, x: Value, axis: int) -> Value:
    """As a vector of one element."""
    shape, axis = draft.add("Shape", x), axis % x.rank
    if draft.chance(0.5):
        return draft.add("Gather", shape, draft.constant([axis]))
    return draft.add("Slice", shape, draft.constant([axis]), draft.constant([axis + 1]))


def _sizes(draft: Draft, x: Value) -> list[Value | int]:
    return [n if type(n) is int else _size(draft, x, axis) for axis, n in enumerate(x.shape)]


def _vector(draft: Draft, *sizes: Value | int) -> Value:
    parts = (size if isinstance(size, Value) else draft.constant([size]) for size in sizes)
    return draft.add("Concat", *parts, axis=0)


def _apply(draft: Draft, op_type: str, *sizes: Value | int) -> Value:
    return draft.add(op_type, *(x if isinstance(x, Value) else draft.constant([x]) for x in sizes))


def _scalar(draft: Draft, size: Value) -> Value:
    return draft.add("Gather", size, draft.constant(0))


def _open_axis(draft: Draft, x: Value) -> int:
    axes = [axis for axis, size in enumerate(x.shape) if type(size) is not int]
    require(axes)
    return draft.one_of(*axes)


def _derived(draft: Draft, size: Value) -> Value:
    """Some size that is no larger."""
    match draft.random.randrange(6):
        case 0:
            return _apply(draft, "Div", _apply(draft, "Add", size, 1), draft.one_of(2, 3))
        case 1:
            return _apply(draft, "Sub", size, draft.one_of(1, _apply(draft, "Mod", size, 2)))
        case 2:
            return _apply(draft, draft.one_of("Min", "Mod"), size, draft.one_of(4, 7))
        case 3:
            real = draft.add("Cast", size, to=TensorProto.FLOAT, rounds=False)
            op_type, number = draft.one_of(("Mul", 0.5), ("Mul", 0.75), ("Div", 3), ("Mul", 0.7))
            require(not draft.half)
            part = draft.add(op_type, real, draft.constant(number, np.float32), rounds=False)
            whole = draft.add(draft.one_of("Floor", "Ceil"), part, rounds=False)
            return draft.add("Cast", whole, to=TensorProto.INT64)
        case _:
            return size


def _reshape(draft: Draft, x: Value, *sizes: Value | int) -> Value:
    return draft.add("Reshape", x, _vector(draft, *sizes), rounds=False)


def _work(draft: Draft, x: Value) -> Value:
    """Something that keeps the shape, and cannot be done in any order of the elements."""
    require(x.is_float and x.finite)
    match draft.random.randrange(3):
        case 0:
            return draft.add("Softmax", x, axis=-1)
        case 1 if type(x.shape[-1]) is int:
            return draft.add("MatMul", x, draft.weights(x.shape[-1:] * 2, x.dtype, x.shape[-1]))
        case _:
            return draft.add("Add", x, draft.weights(x.shape[-1:], x.dtype))


def merge_axes(draft: Draft) -> None:
    """Often the axes are split again, in either order."""
    x = draft.pick(lambda value: value.rank >= 2 and filled(value))
    sizes, axis = _sizes(draft, x), draft.random.randrange(x.rank - 1)
    before, pair, after = sizes[:axis], sizes[axis : axis + 2], sizes[axis + 2 :]
    joint = -1 if draft.chance(0.5) else _apply(draft, "Mul", *pair)
    merged = _reshape(draft, x, *([0] * axis if draft.chance(0.3) else before), joint, *after)
    if draft.chance(0.7):
        merged = _work(draft, merged) if draft.chance(0.6) else merged
        split = [pair[0], -1] if draft.chance(0.3) else pair
        _reshape(draft, merged, *before, *split[:: draft.one_of(1, 1, -1)], *after)


def windows(draft: Draft) -> None:
    """Pads an axis to whole windows, works within or across them, and crops it again."""
    x = draft.pick(filled)
    axis, width = _open_axis(draft, x), draft.one_of(2, 3, 4, 7)
    sizes = _sizes(draft, x)
    gap = _apply(draft, "Sub", width, _apply(draft, "Mod", sizes[axis], width))
    pads: list[Value | int] = [0] * (2 * x.rank)
    pads[x.rank + axis] = _apply(draft, "Mod", gap, width)
    padded = draft.add("Pad", x, _vector(draft, *pads), rounds=False)
    count = -1 if draft.chance(0.5) else _apply(draft, "Div", _size(draft, padded, axis), width)
    parts = _reshape(draft, padded, *sizes[:axis], count, width, *sizes[axis + 1 :])
    perm = draft.random.sample(range(parts.rank), parts.rank)
    parts = _work(draft, draft.add("Transpose", parts, perm=perm, rounds=False))
    parts = draft.add("Transpose", parts, perm=np.argsort(perm).tolist(), rounds=False)
    whole = draft.add("Reshape", parts, draft.add("Shape", padded), rounds=False)
    ends = (_vector(draft, each) for each in (0, sizes[axis], axis))
    draft.add("Slice", whole, *ends, rounds=False)


def slice_(draft: Draft) -> None:
    x = draft.pick(filled)
    axis = _open_axis(draft, x)
    place = _derived(draft, _size(draft, x, axis))
    start, end, step = draft.one_of(
        *((0, place, step) for step in (1, 1, 2)),
        (_apply(draft, "Neg", place), _END, 1),
        (place, -_END, -1),
        (0, _END, draft.one_of(2, 3)),
        (1, draft.one_of(-1, _END), 1),
        (-1, _END, 1),
        (-1, -_END, draft.one_of(-1, -2)),
    )
    part = draft.add(
        "Slice", x, *(_vector(draft, n) for n in (start, end, axis, step)), rounds=False
    )
    if draft.chance(0.4):
        draft.add("Concat", *[part, x][:: draft.one_of(1, -1)], axis=axis, rounds=False)


def split(draft: Draft) -> None:
    x = draft.pick(filled)
    axis = _open_axis(draft, x)
    size = _size(draft, x, axis)
    if draft.opset < 13 or draft.chance(0.4):
        count = {"num_outputs": 2} if draft.opset >= 18 else {}
        x = draft.add("Concat", x, x, axis=axis, rounds=False) if not count else x
        parts = draft.add_many("Split", [x], 2, False, {"axis": axis, **count})
    else:
        first = _derived(draft, size)
        lengths = _vector(draft, first, _apply(draft, "Sub", size, first))
        parts = draft.add_many("Split", [x, lengths], 2, False, {"axis": axis})
    if draft.chance(0.5):
        draft.add("Concat", *parts[::-1], axis=axis, rounds=False)


def positions(draft: Draft) -> None:
    x = draft.pick(lambda value: value.is_float and filled(value))
    axis = _open_axis(draft, x)
    size, (zero, one) = _size(draft, x, axis), (draft.constant(n) for n in (0, 1))
    if draft.chance(0.5):
        steps = draft.add("Range", zero, _scalar(draft, size), one)
    else:
        last = _scalar(draft, _apply(draft, "Sub", size, 1))
        steps = draft.add("Range", last, draft.constant(-1), draft.constant(-1))
    match draft.random.randrange(3):
        case 0:
            draft.add("Gather", x, steps, axis=axis, rounds=False)
            return
        case 1:
            table = draft.constant(draft.data([x.shape[axis] + 2], x.dtype), x.dtype)
            values = draft.add("Gather", table, steps, rounds=False)
        case _:
            values = draft.add("Cast", steps, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    draft.add("Add", x, _reshape(draft, values, -1, *[1] * (x.rank - axis - 1)))


def fill(draft: Draft) -> None:
    x = draft.pick(lambda value: value.rank >= 2 and value.dtype.kind != "b")
    shape = _vector(draft, *_sizes(draft, x)[draft.one_of(0, -2) :])
    if draft.chance(0.5):
        value = numpy_helper.from_array(np.array([2], x.dtype))
        made = draft.add("ConstantOfShape", shape, value=value, rounds=False)
    else:
        made = draft.add("Expand", draft.operand((1, 1), x.dtype), shape, rounds=False)
    if draft.chance(0.6):
        diagonal = _apply(draft, "Sub", _size(draft, x, -1), _size(draft, x, -2))
        upper = draft.one_of(0, 1)
        made = draft.add("Trilu", made, _scalar(draft, diagonal), upper=upper, rounds=False)
    draft.add("Add", x, made)


def repeat(draft: Draft) -> None:
    x, other = draft.pick(filled), draft.pick(filled)
    times = _derived(draft, _size(draft, other, _open_axis(draft, other)))
    if draft.chance(0.5):
        draft.add("Expand", x, _vector(draft, times, *[1] * x.rank), rounds=False)
    else:
        repeats: list[Value | int] = [1] * x.rank
        repeats[draft.axis(x.rank)] = times
        draft.add("Tile", x, _vector(draft, *repeats), rounds=False)


def divide_by_size(draft: Draft) -> None:
    x = draft.pick(lambda value: value.is_float and filled(value))
    size = draft.add("Size", x) if draft.chance(0.3) else _size(draft, x, _open_axis(draft, x))
    real = draft.add("Cast", size, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    draft.add("Div", x, draft.add("Sqrt", real))


def resize_like(draft: Draft) -> None:
    """As the way up a U-Net or a feature pyramid does."""
    like = draft.pick(lambda value: value.is_float and value.finite and value.rank == 4)
    steps = [draft.one_of(2, 2, 3)] * 2
    small = draft.add("MaxPool", like, kernel_shape=[1, 1], strides=steps, rounds=False)
    x, like = (small, like) if draft.chance(0.8) else (like, small)
    sizes = _sizes(draft, like)
    if draft.chance(0.3):
        sizes[2:] = [_apply(draft, "Mul", size, 2) for size in _sizes(draft, x)[2:]]
    mode = draft.one_of("nearest", "linear", "linear", "cubic")
    settings = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode == "nearest":
        settings["nearest_mode"] = draft.one_of("floor", "floor", "round_prefer_floor")
    elif draft.chance(0.8):
        mapping = draft.one_of("half_pixel", "pytorch_half_pixel", "align_corners")
        settings["coordinate_transformation_mode"] = mapping
    nothing = draft.constant([], np.float32)
    operands = [x, nothing, nothing, _vector(draft, *sizes)]
    (result,) = draft.add_many("Resize", operands, 1, mode != "nearest", settings)
    if draft.has_type(result, like.shape, like.dtype):
        draft.add("Concat", result, like, axis=1, rounds=False)


def blocks(draft: Draft) -> None:
    """Convolutions in a row, which are what Winograd's method and groups with halos are for."""
    x = draft.pick(lambda value: value.is_float and value.finite and value.rank == 4)
    require(type(x.shape[1]) is int and x.array.size)
    for _ in range(draft.random.randint(2, 3)):
        channels, side, wide = x.shape[1], draft.one_of(1, 3, 3, 3), draft.one_of(16, 32, 48, 64)
        groups, outputs = (channels, channels) if side > 1 and draft.chance(0.4) else (1, wide)
        shape = (outputs, channels // groups, side, side)
        weights = draft.weights(shape, x.dtype, math.prod(shape[1:]))
        pads, strides = [side // 2] * 4, [draft.one_of(1, 1, 1, 1, 2)] * 2
        x = draft.add("Conv", x, weights, group=groups, pads=pads, strides=strides)
        x = draft.add("Relu", x, rounds=False) if draft.chance(0.5) else x
