"""Recipes for convolutions, pooling, matrix products, reductions and normalisations."""

import math
from typing import Any

import numpy as np

from clmlc.tools.random_graphs.draft import Draft, Value, filled, require

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64)


def _dense(value: Value) -> bool:
    return value.is_float and filled(value) and value.finite


def _image(draft: Draft) -> Value:
    return draft.pick(lambda x: _dense(x) and 3 <= x.rank <= 5 and type(x.shape[1]) is int)


def _window(draft: Draft, x: Value, dilated: bool = True) -> dict[str, Any]:
    def each_axis(*choices: int) -> list[int]:
        if draft.chance(0.7):
            return [draft.one_of(*choices)] * (x.rank - 2)
        return [draft.one_of(*choices) for _ in x.shape[2:]]

    kernel = each_axis(1, 1, 2, 3, 3, 3, 5)
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": each_axis(1, 1, 1, 2, 2, 3)}
    if draft.chance(0.1):
        require(all(np.greater_equal(kernel, window["strides"])))
        return window | {"auto_pad": draft.one_of("SAME_UPPER", "SAME_LOWER")}
    if draft.chance(0.6):
        window["pads"] = [size // 2 for size in kernel * 2]
    else:
        window["pads"] = [draft.random.randrange(size) for size in kernel * 2]
    if dilated and draft.chance(0.15):
        window["dilations"] = each_axis(2, 2, 3)
    spans = (np.array(kernel) - 1) * window.get("dilations", 1) + 1
    padding = np.reshape(window["pads"], (2, -1)).sum(axis=0)
    draft.require_shape(x, lambda shape: all(spans <= shape[2:] + padding))
    return window


def _grouping(draft: Draft, channels: int) -> tuple[int, int]:
    """The number of groups, and of output channels in each."""
    if draft.chance(0.6):
        return 1, draft.one_of(*CHANNELS)
    if draft.chance(0.6):
        return channels, draft.one_of(1, 1, 1, 2)
    groups = draft.one_of(*(n for n in (1, 2, 3, 4, 8) if channels % n == 0))
    return groups, draft.one_of(1, 3, 4, 8, 16)


def conv(draft: Draft) -> None:
    x = _image(draft)
    window, (groups, outputs) = _window(draft, x), _grouping(draft, x.shape[1])
    shape = (groups * outputs, x.shape[1] // groups, *window["kernel_shape"])
    weights = draft.weights(shape, x.dtype, fan_in=math.prod(shape[1:]))
    bias = draft.weights(shape[:1], x.dtype) if draft.chance(0.7) else None
    draft.add("Conv", x, weights, bias, group=groups, **window)


def conv_transpose(draft: Draft) -> None:
    x = _image(draft)
    window, (groups, outputs) = _window(draft, x), _grouping(draft, x.shape[1])
    if "pads" in window and draft.chance(0.3):
        window["output_padding"] = [draft.random.randrange(step) for step in window["strides"]]
    shape = (x.shape[1], outputs, *window["kernel_shape"])
    weights = draft.weights(shape, x.dtype, fan_in=x.shape[1] // groups * math.prod(shape[2:]))
    bias = draft.weights([groups * outputs], x.dtype) if draft.chance(0.5) else None
    draft.add("ConvTranspose", x, weights, bias, group=groups, **window)


def pool(draft: Draft) -> None:
    x = _image(draft)
    ceil_mode = int(draft.chance(0.3))
    match draft.random.randrange(5):
        case 0 | 1:
            draft.add("MaxPool", x, ceil_mode=ceil_mode, rounds=False, **_window(draft, x))
        case 2 | 3:
            window = _window(draft, x, dilated=False) | {"count_include_pad": draft.one_of(0, 1)}
            draft.add("AveragePool", x, ceil_mode=ceil_mode, **window)
        case _:
            draft.add(draft.one_of("GlobalAveragePool", "GlobalMaxPool"), x)


def squeeze_excite(draft: Draft) -> None:
    x = _image(draft)
    weights = draft.weights((x.shape[1], x.shape[1], *[1] * (x.rank - 2)), x.dtype, x.shape[1])
    gate = draft.add("Sigmoid", draft.add("Conv", draft.add("GlobalAveragePool", x), weights))
    draft.add("Mul", x, gate)


def resize(draft: Draft) -> None:
    x = draft.pick(lambda value: _dense(value) and value.rank == 4)
    scales = [1, 1, draft.one_of(2, 2, 0.5, 1.5), draft.one_of(2, 2, 0.5, 4)]
    draft.require_shape(x, lambda shape: np.multiply(shape, scales)[2:].min() >= 2)
    if draft.chance(0.5):
        require(1.5 not in scales)  # Which neighbour is nearest would hang on rounding.
        settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric"}
    else:
        mapping = draft.one_of("half_pixel", "asymmetric", "align_corners")
        # With fractional sizes, ONNX Runtime and ONNX's own tests disagree on the corners.
        if mapping == "align_corners":
            draft.require_shape(x, lambda shape: not (np.multiply(shape, scales) % 1).any())
        settings = {"mode": "linear", "coordinate_transformation_mode": mapping}
    operands = [x, draft.constant([], np.float32), draft.constant(scales, np.float32)]
    draft.add_many("Resize", operands, 1, settings["mode"] == "linear", settings)


def matmul(draft: Draft) -> None:
    x = draft.pick(lambda value: _dense(value) or (value.dtype == np.int32 and filled(value)))
    size = draft.one_of(*CHANNELS, 65, 100)
    batch = [n if draft.chance(0.7) else 1 for n in x.shape[:-2]] if draft.chance(0.3) else []
    if x.rank > 1 and draft.chance(0.2):
        draft.add("MatMul", draft.weights((*batch, size, x.shape[-2]), x.dtype, x.shape[-2]), x)
        return
    shape = (x.shape[-1],) if draft.chance(0.1) else (*batch, x.shape[-1], size)
    draft.add("MatMul", x, draft.weights(shape, x.dtype, x.shape[-1]))


def gemm(draft: Draft) -> None:
    x = draft.pick(lambda value: _dense(value) and value.rank == 2)
    flip_a, flip_b, columns = draft.one_of(0, 0, 1), draft.one_of(0, 1), draft.one_of(*CHANNELS)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    weights = draft.weights((columns, depth) if flip_b else (depth, columns), x.dtype, depth)
    bias = draft.weights(draft.one_of((columns,), (rows, 1), (rows, columns), ()), x.dtype)
    scales = {"alpha": draft.one_of(1.0, 0.5), "beta": draft.one_of(1.0, -2.0)}
    draft.add("Gemm", x, weights, bias, transA=flip_a, transB=flip_b, **scales)


def attention(draft: Draft) -> None:
    x = draft.pick(lambda value: _dense(value) and value.rank >= 2)
    *batch, length, width = x.shape
    keys, values = (
        draft.add("MatMul", x, draft.weights((width, width), x.dtype, 4 * width)) for _ in range(2)
    )
    swap = [*range(len(batch)), x.rank - 1, x.rank - 2]
    scores = draft.add("MatMul", x, draft.add("Transpose", keys, perm=swap, rounds=False))
    scores = draft.add("Mul", scores, draft.constant(width**-0.5, x.dtype))
    if draft.chance(0.5):
        scores = draft.add("Add", scores, draft.weights((length,), x.dtype))
    draft.add("MatMul", draft.add("Softmax", scores, axis=-1), values)


def reduce(draft: Draft) -> None:
    x = draft.pick(lambda value: value.rank and value.dtype.kind != "b")
    op_type = "Reduce" + draft.one_of("Sum", "Sum", "Mean", "Mean", "Max", "Min", "L2", "L1")
    if op_type != "ReduceSum":
        require(x.finite and x.array.size)
    if not x.is_float:  # ONNX Runtime saturates some integer sums, where others wrap around.
        require(op_type != "ReduceL2" and np.abs(x.numbers.astype(float)).sum() < 2**31)
    axes = draft.random.sample(range(x.rank), min(x.rank, draft.one_of(1, 1, 1, 2, 2, 5)))
    rounds, keep = op_type not in ("ReduceMax", "ReduceMin"), draft.one_of(0, 1, 1)
    if draft.opset < (13 if op_type == "ReduceSum" else 18):
        result = draft.add(op_type, x, axes=axes, keepdims=keep, rounds=rounds)
    else:
        result = draft.add(op_type, x, draft.constant(axes), keepdims=keep, rounds=rounds)
    if keep and draft.chance(0.4):
        draft.add(draft.one_of("Sub", "Mul"), x, result)


def order(draft: Draft) -> None:
    x = draft.pick(
        lambda value: value.exact and filled(value) and not np.isnan(value.numbers).any()
    )
    axis = draft.axis(x.rank)
    if draft.chance(0.4):
        count = draft.constant([draft.random.randint(1, draft.shortest(x.shape[axis]))])
        draft.add_many("TopK", [x, count], 2, False, {"axis": axis, "largest": draft.one_of(0, 1)})
    else:
        last = {"select_last_index": draft.one_of(0, 1)} if draft.opset >= 12 else {}
        settings = {"axis": axis, "keepdims": draft.one_of(0, 1), **last}
        draft.add_many(draft.one_of("ArgMax", "ArgMin"), [x], 1, False, settings)


def cumulative_sum(draft: Draft) -> None:
    x = draft.pick(lambda value: filled(value) and value.dtype.kind != "b")
    settings = {"exclusive": draft.one_of(0, 1), "reverse": draft.one_of(0, 1)}
    draft.add("CumSum", x, draft.constant(draft.axis(x.rank)), **settings)


def softmax(draft: Draft) -> None:
    x = draft.pick(_dense)
    axis = -1 if draft.chance(0.5) else draft.axis(x.rank)
    draft.add(draft.one_of("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)


def normalize(draft: Draft) -> None:
    x = draft.pick(lambda value: _dense(value) and value.rank >= 2)
    epsilon = draft.one_of(1e-5, 1e-2)
    op_type = draft.one_of("Batch", "Batch", "Layer", "Layer", "Instance") + "Normalization"
    if op_type == "LayerNormalization":
        axis = -1 if draft.chance(0.7) else draft.axis(x.rank)
        scale, bias = (draft.weights(x.shape[axis:], x.dtype) for _ in range(2))
        draft.add(op_type, x, scale, bias, axis=axis, epsilon=epsilon)
        return
    operands = [draft.weights(x.shape[1:2], x.dtype) for _ in range(2)]
    may_be_single = all(type(size) is not int or size == 1 for size in x.shape[2:])
    if op_type == "InstanceNormalization" and may_be_single:
        epsilon = 1e-2  # For a single pixel, ONNX Runtime's own error grows with 1 / sqrt(epsilon).
    if op_type == "BatchNormalization":
        variance = draft.constant(np.abs(draft.data(x.shape[1:2], x.dtype)) + 0.5, x.dtype)
        operands += [draft.weights(x.shape[1:2], x.dtype), variance]
    draft.add(op_type, x, *operands, epsilon=epsilon)
