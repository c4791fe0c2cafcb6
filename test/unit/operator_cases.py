"""Single nodes that ONNX's own tests leave out: old opsets, odd attributes and edge values."""

from itertools import product

import numpy as np
from onnx import TensorProto
from single_nodes import Fixed, case, fixed

_rng = np.random.default_rng(0)
F32 = np.float32


def reals(*shape, dtype=F32):
    return np.asarray(_rng.standard_normal(shape), dtype)


def codes(*shape, low=0, high=256, dtype=np.uint8):
    return np.asarray(_rng.integers(low, high, shape), dtype)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


EDGES = np.array([-np.inf, -90, -2.5, -0.5, -0.0, 0.0, 0.5, 1.5, 90, np.inf, np.nan], F32)
FINITE = EDGES[1:-2]
IMAGE = reals(2, 3, 5, 7)


def elementwise():
    for op_type in ("Sign", "Round", "IsNaN", "IsInf", "Softplus", "Elu", "Selu", "LeakyRelu"):
        yield case(op_type, EDGES)
    for op_type in ("Mish", "HardSwish", "Gelu", "Celu", "Softsign", "Shrink"):
        yield case(op_type, FINITE)
    yield case("Gelu", FINITE * 100, approximate="tanh")
    yield case("Clip", FINITE, opset=7, min=-1.0)
    yield case("Clip", ints(-9, 3, 9), None, np.int64(4))
    yield case("Clip", FINITE, F32(1), F32(-1))
    yield case("Mod", ints(-7, 7, -7, 7, 6), ints(2, -2, -2, 2, -3))
    yield case("Mod", FINITE, F32(-2), fmod=1)
    yield case("Div", ints(-7, 7, dtype=np.int32), fixed(2, np.int32))
    yield case("Pow", ints(-3, 2, 7, -1), ints(3, 40, 0, 101))
    yield case("Pow", ints(-3, 5, dtype=np.int32), fixed(2, F32))
    for exponent in (0.5, -1, 2, 3):
        yield case("Pow", EDGES, fixed(exponent, F32))
    yield case("Pow", reals(4, dtype=np.float16), np.int64(3))
    yield case("Mean", reals(3, 1), reals(4), reals())
    yield case("PRelu", IMAGE, reals(3, 1, 1), opset=9)
    yield case("Cast", FINITE, to=TensorProto.BOOL)
    yield case("Cast", ints(200, -129, 2**40 + 1), to=TensorProto.INT8)
    yield case("OneHot", ints(0, -1, 5, 2), 3, np.array([-1, 2], F32), axis=0)
    yield case("Range", fixed(2, F32), fixed(-1, F32), fixed(-0.7, F32))


def movement():
    yield case("Slice", IMAGE, opset=9, starts=[1, -100], ends=[99, -1], axes=[1, 3])
    yield case("Slice", IMAGE, [-1, 100], [-100, 1], [2, -1], [-2, -3])
    yield case("Slice", IMAGE, [3], [1], [2])
    yield case("Pad", IMAGE, opset=9, pads=[0, 1, -1, 2, 0, 0, 2, -3], value=2.5)
    yield case("Pad", IMAGE, [2, -1], F32(7), [-1])
    for mode in ("reflect", "edge", "wrap"):
        yield case("Pad", IMAGE, [0, 0, 4, 1, 0, 0, 2, 3], mode=mode)
    yield case("Pad", reals(3), [7, 8], mode="wrap")
    yield case("Split", IMAGE, opset=11, outputs=2, axis=-1, split=[2, 5])
    yield case("Split", IMAGE, outputs=3, axis=3, num_outputs=3)
    yield case("Squeeze", reals(1, 3, 1), opset=11, axes=[-1])
    yield case("Unsqueeze", reals(3, 2), opset=11, axes=[-1, 0])
    yield case("Reshape", reals(0, 6), [3, 0, 2], allowzero=1)
    yield case("Tile", reals(2, 3), [2, 3])
    yield case("Concat", reals(2, 0), reals(2, 3), reals(2, 1), axis=-1)
    yield case("DepthToSpace", reals(1, 8, 2, 3), blocksize=2)
    yield case("Trilu", IMAGE, np.int64(-2), upper=0)
    for indices in ([4, 2, 0], [1, 1, 2, 2], [0, 3, -1], [[1, 2], [3, 4]], -2):
        yield case("Gather", IMAGE, indices, axis=2)
    yield case("GatherElements", IMAGE, codes(1, 2, 9, 4, low=-5, high=5, dtype=np.int64), axis=2)
    yield case("GatherND", IMAGE, codes(2, 4, 2, low=-3, high=3, dtype=np.int64), batch_dims=1)
    yield case("ScatterND", IMAGE, ints([1, -1], [1, 2]), reals(2, 5, 7), reduction="add")
    yield case("Scatter", reals(3, 4), ints([2, -1]), reals(1, 2), opset=9, axis=1)
    yield case("ReverseSequence", IMAGE, ints(3, 1), batch_axis=0, time_axis=1)


def reductions():
    for op_type in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(op_type, IMAGE, opset=11)
        yield case(op_type, IMAGE, axis=1)
    yield case("ReduceMean", codes(3, 5, low=-9, high=9, dtype=np.int32), opset=13, axes=[1])
    yield case("ReduceMean", np.full((2, 3000), 100, np.float16), [1])
    yield case("ReduceLogSumExp", IMAGE * 100, [1, -1], keepdims=0)
    yield case("ReduceMax", IMAGE > 1, [1])
    yield case("ReduceSum", reals(3, 0), [1])
    yield case("ArgMax", codes(4, 9, high=3, dtype=np.int32), axis=1, select_last_index=1)
    yield case("ArgMin", codes(9, 4, high=3, dtype=F32), keepdims=0)
    yield case("TopK", codes(9, 4, high=3, dtype=F32), opset=9, outputs=2, k=4, axis=0)
    yield case("CumSum", IMAGE, -2, exclusive=1, reverse=1)
    yield case("MatMul", reals(3), reals(2, 3, 4))
    yield case("MatMul", reals(2, 0), reals(0, 3))
    yield case("Gemm", reals(3, 2), reals(4, 3), reals(2, 1), opset=9, transA=1, transB=1, beta=0.5)
    yield case("Det", reals(2, 4, 4))
    yield case("Einsum", reals(2, 3, 4), reals(2, 5, 4), reals(5), equation="bqd,bkd,k->qb")
    yield case("Einsum", reals(2, 1, 3, 3), reals(1, 4, 3), equation="...ii,...i")
    yield case("Einsum", reals(2, 3), reals(4), equation="cb,a")
    yield case("DFT", reals(2, 6, 1), 9, opset=17, onesided=1)
    yield case("STFT", reals(2, 30, 1), 4, reals(8), opset=17)


def normalisations():
    scale, bias, mean, variance = (Fixed(abs(reals(3))) for _ in range(4))
    yield case("BatchNormalization", IMAGE, scale, bias, mean, variance, opset=9, epsilon=0.5)
    yield case("BatchNormalization", IMAGE, *abs(reals(4, 3, 5, 7)), opset=7, spatial=0)
    yield case("InstanceNormalization", IMAGE + 100, scale, bias)
    yield case("GroupNormalization", reals(2, 6, 5), reals(6), reals(6), num_groups=2)
    yield case("LayerNormalization", IMAGE, reals(5, 7), outputs=3, axis=2)
    yield case("LayerNormalization", reals(2, 64, dtype=np.float16) * 900, np.ones(64, np.float16))
    yield case("SimplifiedLayerNormalization", IMAGE, reals(7), opset=14, epsilon=0.1)
    yield case("LpNormalization", np.array([[0, 0], [3, -4]], F32))
    yield case("LRN", reals(1, 6, 2, 2), size=3, alpha=0.5, beta=0.6)


def windows():
    weights = Fixed(reals(6, 1, 2, 3))
    yield case("Conv", IMAGE, weights, group=3, strides=[2, 2], auto_pad="SAME_LOWER")
    yield case("Conv", reals(1, 2, 9), reals(3, 2, 3), reals(3), dilations=[2], pads=[3, 0])
    spreading = Fixed(reals(3, 2, 3, 2))
    for padding in (
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [10, 13]},
        {"pads": [1, 0, 2, 1], "output_padding": [1, 0], "dilations": [1, 2], "group": 3},
    ):
        yield case("ConvTranspose", IMAGE, spreading, strides=[2, 2], **padding)
    pool = {"kernel_shape": [3, 2], "strides": [2, 3]}
    for count_pads in (0, 1):
        yield case(
            "AveragePool",
            IMAGE,
            ceil_mode=1,
            pads=[1, 1, 0, 1],
            count_include_pad=count_pads,
            **pool,
        )
    yield case("MaxPool", IMAGE - 9, auto_pad="SAME_LOWER", **pool)
    for order in (0, 1):
        yield case("MaxPool", IMAGE.round(), outputs=2, pads=[1] * 4, storage_order=order, **pool)
    yield case("LpPool", IMAGE, p=3, ceil_mode=1, pads=[1, 0, 0, 0], **pool)
    yield case("Col2Im", reals(2, 12, 8), [3, 5], [2, 2], pads=[0, 1, 0, 2], strides=[1, 2])


def resizing():
    scales = fixed([1, 1, 1.7, 0.6], F32)
    yield case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5])
    yield case("Upsample", IMAGE, fixed([1, 1, 2, 3], F32), opset=9, mode="linear")
    yield case("Resize", IMAGE, scales, opset=10)
    transforms = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    for mode, transform in product(("nearest", "linear", "cubic"), transforms):
        settings = {"opset": 18, "mode": mode, "coordinate_transformation_mode": transform}
        yield case("Resize", IMAGE, None, scales, **settings)
        if mode != "cubic":
            yield case("Resize", IMAGE, None, None, [2, 3, 10, 4], **settings)
    for rounding in ("floor", "ceil", "round_prefer_ceil"):
        yield case("Resize", codes(1, 1, 4, 6), None, None, [1, 1, 6, 3], nearest_mode=rounding)
    yield case("Resize", reals(1, 2, 20, 9), None, None, [1, 2, 3, 7], mode="cubic", antialias=1)
    yield case("Resize", codes(1, 1, 3, 4), None, None, [1, 1, 6, 8], mode="linear")
    region = fixed([0, 0, -0.3, 0.2, 1, 1, 0.8, 1.4], F32)
    yield case(
        "Resize",
        IMAGE,
        region,
        None,
        [2, 3, 4, 6],
        mode="linear",
        extrapolation_value=9.0,
        coordinate_transformation_mode="tf_crop_and_resize",
    )


def sampling():
    grid = reals(2, 3, 4, 2) * 1.5
    modes = product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"))
    for index, (mode, padding) in enumerate(modes):
        yield case(
            "GridSample", IMAGE, grid, mode=mode, padding_mode=padding, align_corners=index % 2
        )
    boxes = np.array([[0, 0, 6, 4], [1.5, 1, 2, 1.2], [-9, -4, 30, 17], [2, 3, 2, 3]], F32)
    size = {"output_height": 2, "output_width": 3, "spatial_scale": 0.9}
    for opset, ratio, mode in ((16, 0, "avg"), (16, 2, "avg"), (16, 2, "max"), (10, 0, "avg")):
        yield case(
            "RoiAlign",
            IMAGE,
            boxes,
            ints(1, 0, 1, 0),
            opset=opset,
            sampling_ratio=ratio,
            mode=mode,
            **size,
        )
    yield case("RoiAlign", IMAGE, Fixed(boxes), [1, 0, 1, 0], mode="max", **size)


def _recurrent(op_type, *extra, steps=3, features=3, **attributes):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[op_type]
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    shapes = (gates * 5, features), (gates * 5, 5), (gates * 10,)
    parameters = [Fixed(reals(count, *shape) / 3) for shape in shapes]
    operands = reals(steps, 3, features), *parameters, *extra
    return case(op_type, *operands, outputs=1 + states, hidden_size=5, **attributes)


def recurrent():
    lengths, state = ints(3, 0, 2, dtype=np.int32), reals(2, 3, 5)
    both = {"direction": "bidirectional"}
    yield _recurrent("RNN", lengths, state, activations=["Relu", "Tanh"], **both)
    yield _recurrent("GRU", lengths, state, **both)
    yield _recurrent("GRU", direction="reverse", linear_before_reset=1, clip=0.4)
    yield _recurrent("LSTM", lengths, state, -state, reals(2, 15), clip=0.7, **both)
    yield _recurrent(
        "LSTM",
        input_forget=1,
        activations=["HardSigmoid", "Softsign", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    )


def long_recurrent(op_type, steps):
    lengths = ints(steps, steps // 3, 0, dtype=np.int32)
    return _recurrent(op_type, lengths, reals(1, 3, 5), steps=steps, direction="reverse")


def quantised():
    scale, zero, wide = fixed(0.0371, F32), fixed(121, np.uint8), fixed(0.9713, F32)
    a, b = codes(2, 5, 16), Fixed(codes(16, 4, low=-64, high=64, dtype=np.int8))
    by_column, none = Fixed(abs(reals(4)) / 50), fixed(np.zeros(4), np.int8)
    yield case(
        "QuantizeLinear", np.arange(-12, 12, dtype=F32) * 1.5, fixed(3, F32), fixed(-126, np.int8)
    )
    yield case("QuantizeLinear", reals(2, 5), abs(reals(2, 3)) / 9, codes(2, 3), block_size=2)
    yield case("DequantizeLinear", a, abs(reals(5)), codes(5))
    yield case("DynamicQuantizeLinear", IMAGE, outputs=3)
    yield case("DynamicQuantizeLinear", np.zeros(3, F32), outputs=3)
    yield case("MatMulInteger", a, b, np.uint8(7), codes(4, high=9, dtype=np.int8))
    yield case("QLinearMatMul", a, scale, zero, b, by_column, none, wide, zero, opset=10)
    image, weights = codes(1, 2, 5, 5), Fixed(codes(4, 2, 3, 3, low=-64, high=64, dtype=np.int8))
    bias = Fixed(codes(4, high=999, dtype=np.int32))
    yield case(
        "QLinearConv", image, scale, zero, weights, by_column, none, wide, zero, bias, pads=[1] * 4
    )
    yield case("com.microsoft.QGemm", a[0], scale, zero, b, by_column, none, bias, wide, zero)
    yield case("com.microsoft.DynamicQuantizeMatMul", reals(5, 16), b, by_column, none, reals(4))
    for op_type in ("QLinearAdd", "QLinearMul"):
        yield case(f"com.microsoft.{op_type}", a, scale, zero, a[0], scale, zero, wide, zero)
    for op_type, attributes in (
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3]}),
    ):
        yield case(
            f"com.microsoft.{op_type}", image, scale, zero, fixed(0.0213, F32), zero, **attributes
        )
    yield case("com.microsoft.QLinearConcat", wide, zero, a, scale, zero, a, wide, zero, axis=1)
    for bits, zero_points in ((4, None), (4, codes(6, 2)), (4, reals(6, 3) + 8), (8, codes(6, 3))):
        packed, scales = Fixed(codes(6, 3, 2 * bits)), Fixed(reals(6, 3))
        zero_points = None if zero_points is None else Fixed(zero_points)
        yield case(
            "com.microsoft.MatMulNBits",
            reals(2, 3, 40),
            packed,
            scales,
            zero_points,
            None,
            reals(6),
            K=40,
            N=6,
            bits=bits,
            block_size=16,
        )
    yield case(
        "com.microsoft.GatherBlockQuantized",
        Fixed(codes(5, 16)),
        ints([4, 0]),
        Fixed(reals(5, 2)),
        block_size=16,
    )


def _microsoft(op_type, *operands, **attributes):
    return case(f"com.microsoft.{op_type}", *operands, **attributes)


def fused():
    x, vector = reals(2, 3, 32), reals(32)
    yield _microsoft("BiasGelu", x, vector)
    yield _microsoft("FastGelu", x)
    yield _microsoft("QuickGelu", x)
    yield _microsoft(
        "FusedConv",
        IMAGE,
        Fixed(reals(2, 3, 1, 1)),
        activation="Clip",
        activation_params=[0.0, 1.0],
    )
    yield _microsoft(
        "FusedGemm", x[0], x[1], transB=1, activation="LeakyRelu", activation_alpha=0.2
    )
    yield _microsoft("FusedMatMul", x, x, transB=1, transBatchA=1, transBatchB=1, alpha=0.5)
    yield _microsoft("SkipLayerNormalization", x, x * x, vector, -vector, vector)
    yield _microsoft("SkipSimplifiedLayerNormalization", x, x * x, vector, epsilon=0.1)
    ids, mask = codes(2, 3, high=2, dtype=np.int32), ints([1, 1, 1], [1, 1, 0], dtype=np.int32)
    yield _microsoft(
        "EmbedLayerNormalization", ids, 1 - ids, *reals(3, 4, 32), vector, vector, mask, outputs=2
    )
    weights, bias, past = Fixed(reals(32, 96) / 6), Fixed(reals(96)), reals(2, 2, 2, 4, 16)
    yield _microsoft("Attention", x, weights, bias, mask.sum(1, np.int32), num_heads=2)
    yield _microsoft(
        "Attention", x, weights, bias, None, past, outputs=2, num_heads=2, unidirectional=1
    )
    yield _microsoft(
        "MultiHeadAttention", x, *reals(2, 2, 3, 32), bias, mask, reals(1, 2, 3, 3), num_heads=2
    )
    yield _microsoft(
        "MultiHeadAttention",
        x,
        x,
        x,
        None,
        None,
        None,
        *past,
        outputs=3,
        num_heads=2,
        unidirectional=1,
    )
    tables = [Fixed(table) for table in reals(2, 9, 8)]
    yield _microsoft("RotaryEmbedding", x, ids.astype(np.int64), *tables, interleaved=1)
    yield _microsoft("RotaryEmbedding", x, ints(4), *tables)
    grouped = {"outputs": 3, "num_heads": 2, "kv_num_heads": 1}
    key, value = reals(2, 2, 3, 16)
    yield _microsoft(
        "GroupQueryAttention",
        x,
        key,
        value,
        None,
        None,
        ints(2, 2, dtype=np.int32),
        fixed(3, np.int32),
        local_window_size=2,
        softcap=3.0,
        **grouped,
    )
    step = [each[:, :1] for each in (x, key, value)]
    yield _microsoft(
        "GroupQueryAttention",
        *step,
        *past[:, :, :1],
        ints(4, 2, dtype=np.int32),
        fixed(5, np.int32),
        *tables,
        do_rotary=1,
        **grouped,
    )


def odd_windows():
    small = reals(1, 2, 3, 4)
    for opset, ceil_mode, counted in product((11, 19), (0, 1), (0, 1)):
        window = {"kernel_shape": [5, 6], "strides": [5, 4], "ceil_mode": ceil_mode}
        yield case("AveragePool", small, opset=opset, count_include_pad=counted, **window)
    huge = {"kernel_shape": [50_000] * 2, "strides": [50_000] * 2, "ceil_mode": 1}
    yield case("AveragePool", small, count_include_pad=1, **huge)
    yield case("MaxPool", small, outputs=2, **huge)
    yield case("MaxPool", small, kernel_shape=[4, 4], strides=[2, 2])
    yield case("LpPool", small, kernel_shape=[5, 6], strides=[5, 4], ceil_mode=1)
    padded = {"kernel_shape": [13, 13], "pads": [6] * 4}
    yield case("MaxPool", small, outputs=2, **padded)
    yield case("AveragePool", small, count_include_pad=1, **padded)
    yield case("AveragePool", small, **padded)
    for mode in ("SAME_UPPER", "SAME_LOWER"):
        yield case("ConvTranspose", small, reals(2, 1, 1, 2), strides=[4, 3], auto_pad=mode)
        sparse, wide = {"kernel_shape": [1, 2], "strides": [5, 6]}, reals(1, 2, 10, 10)
        yield case("AveragePool", wide, auto_pad=mode, count_include_pad=1, **sparse)
        yield case("LpPool", wide, auto_pad=mode, **sparse)
        yield case("MaxPool", wide, outputs=2, auto_pad=mode, **sparse)


FAMILIES = {
    family.__name__: list(family())
    for family in (
        elementwise,
        movement,
        reductions,
        normalisations,
        windows,
        odd_windows,
        resizing,
        sampling,
        recurrent,
        quantised,
        fused,
    )
}
