"""Single nodes for the less common attributes, inputs and outputs of ONNX Runtime's own ops."""

from itertools import product

import numpy as np
from operator_cases import F32, codes, ints, reals
from single_nodes import Case, Fixed, case, fixed

I32, U8, I8 = np.int32, np.uint8, np.int8
BYTE = fixed(0.05, F32), fixed(120, U8)


def microsoft(op_type, *operands, **attributes):
    return case(f"com.microsoft.{op_type}", *operands, **attributes)


def grouped(*later, batch=1, new=3, past=4, keys=None, last=None, outputs=3, **attributes):
    keys = new if keys is None else keys
    return microsoft(
        "GroupQueryAttention",
        reals(batch, new, 64),
        *reals(2, batch, keys, 32),
        *reals(2, batch, 2, past, 16),
        np.array(last or [past + keys - 1] * batch, I32),
        fixed(past + keys, I32),
        *later,
        outputs=outputs,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


def grouped_attention():
    tables = [Fixed(table) for table in reals(2, 12, 8)]
    yield grouped(past=0, causal=0)
    yield grouped(batch=2, past=0, last=[1, 2], causal=0)
    yield grouped(causal=0, smooth_softmax=1)
    yield grouped(smooth_softmax=-1, local_window_size=-1, k_quant_type="NONE", softcap=0.0)
    for window in (0, 1, 2):
        yield grouped(local_window_size=window)
    yield grouped(batch=2, past=0, new=5, last=[1, 4], local_window_size=2)
    yield grouped(None, None, None, reals(1, 1, 3, 7), softcap=1.5)
    yield grouped(None, None, None, reals(2, 4, 1, 5), reals(4), batch=2, new=1, last=[2, 4])
    yield grouped(None, None, None, None, reals(4) * 50, local_window_size=2)
    yield grouped(keys=0, new=1, last=[2])
    yield grouped(*tables, keys=0, new=2, do_rotary=1)
    for past in (0, 4):
        yield grouped(*tables, ints(5, 2, 8)[None], past=past, do_rotary=1, rotary_interleaved=1)
    for stage in (1, 2):
        yield grouped(None, None, None, reals(1, 4, 3, 7), outputs=4, qk_output=stage)


def attention():
    x, weights, bias = reals(2, 4, 16), Fixed(reals(16, 48) / 4), Fixed(reals(48))
    for mask in (ints(4, 3, 1, 0), ints(2, 2, 3, 0), np.ones((2, 1))):
        yield microsoft("Attention", x, weights, bias, mask.astype(I32), num_heads=2, do_rotary=0)
    fewer, past = reals(2, 2, 2, 16), reals(2, 2, 2, 3, 8)
    causal = {"num_heads": 2, "unidirectional": 1}
    yield microsoft("MultiHeadAttention", x, *fewer, **causal)
    yield microsoft("MultiHeadAttention", x, *fewer, None, None, None, *past, outputs=3, **causal)
    yield microsoft(
        "MultiHeadAttention", x, x, x, None, ints(3, 2, *[0] * 6, dtype=I32), num_heads=2
    )
    stored = codes(2, 4, 16), Fixed(codes(16, 48, low=-60, high=60, dtype=I8)), bias, F32(0.01)
    yield microsoft("QAttention", *stored, fixed(0.02, F32), num_heads=2)
    by_column = Fixed(abs(reals(48)) / 50), ints(7, 5, dtype=I32), U8(128)
    zeros = Fixed(codes(48, high=4, dtype=I8))
    yield microsoft("QAttention", *stored, *by_column, zeros, past, outputs=2, **causal)
    for width, interleaved in product((2, 4), (0, 1)):
        part = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
        tables = [Fixed(table) for table in reals(2, 9, width)]
        yield microsoft("RotaryEmbedding", x, codes(2, 4, high=9, dtype="i8"), *tables, **part)
    yield microsoft("RotaryEmbedding", past[0], ints(2), *tables, **part)
    halves = reals(2, 2, 4, 2)
    yield case("RotaryEmbedding", x, *halves, opset=23, num_heads=2, rotary_embedding_dim=4)


def quantised_lstm(steps, direction="forward", by_column=False, lengths=None):
    count = 2 if direction == "bidirectional" else 1
    shape = (count, 16) if by_column else (count,)
    parameters = Fixed(abs(reals(*shape)) / 200), Fixed(np.zeros(shape, I8))
    matrices = (Fixed(codes(count, rows, 16, low=-60, high=60, dtype=I8)) for rows in (5, 4))
    operands = (
        reals(steps, 2, 5),
        *matrices,
        Fixed(reals(count, 32)),
        lengths,
        *reals(2, count, 2, 4),
    )
    return microsoft(
        "DynamicQuantizeLSTM",
        *operands,
        None,
        *parameters * 2,
        outputs=3,
        hidden_size=4,
        direction=direction,
    )


def quantised_by_microsoft():
    yield quantised_lstm(3)
    yield quantised_lstm(2, "bidirectional", by_column=True)
    yield quantised_lstm(3, "reverse", lengths=ints(2, 2, dtype=I32))
    shuffled = np.random.default_rng(0).permutation(48).astype(I32) // 16
    for groups, zeros in product(
        (Fixed(shuffled), shuffled, Fixed(codes(48, high=3, dtype=I32))), (None, Fixed(reals(6, 3)))
    ):
        operands = reals(2, 48), Fixed(codes(6, 3, 8)), Fixed(reals(6, 3)), zeros, groups
        yield microsoft("MatMulNBits", *operands, K=48, N=6, block_size=16, weight_prepacked=0)
    image, window = codes(1, 5, 5, 5), {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
    for last, counted in product((0, 1), (0, 1)):
        settings = {"channels_last": last, "count_include_pad": counted, **window}
        yield microsoft("QLinearAveragePool", image, *BYTE, fixed(0.0371, F32), BYTE[1], **settings)
    yield microsoft("NhwcMaxPool", image, **window)
    filters = Fixed(codes(3, 5, 2, 2)), fixed(0.001, F32), BYTE[1]
    yield microsoft("QLinearConv", image, *BYTE, *filters, *BYTE, channels_last=1)
    for opset in (11, 13):
        operands = [codes(2, 3, 4), *BYTE, fixed(1 / 256, F32), fixed(0, U8)]
        yield Case("com.microsoft.QLinearSoftmax", operands, {"axis": 1, "opset": opset})
    other = fixed(0.0313, F32), fixed(7, U8)
    yield microsoft("QLinearWhere", reals(9) > 0, codes(9), *BYTE, codes(9), *other, *BYTE)
    ids, tables = codes(2, 2, 3, high=3, dtype=I32), map(Fixed, (*codes(3, 3, 8), *codes(2, 8)))
    yield microsoft(
        "QEmbedLayerNormalization",
        *ids,
        *tables,
        np.ones((2, 3), I32),
        *[BYTE[0]] * 5,
        *[BYTE[1]] * 5,
        outputs=2,
    )


def fused_and_withdrawn():
    x, image = reals(2, 3, 8), reals(1, 3, 4, 5)
    yield microsoft("SkipLayerNormalization", x, reals(2, 3, 8), *reals(3, 8), outputs=4)
    yield microsoft("SkipSimplifiedLayerNormalization", x, reals(2, 3, 8), reals(8), outputs=4)
    yield case("SimplifiedLayerNormalization", x, reals(8), outputs=2)
    for name, parameters in (
        ("Selu", {"activation_alpha": 1.2, "activation_gamma": 3.0}),
        ("ParametricSoftplus", {"activation_alpha": 1.2, "activation_beta": 3.0}),
    ):
        yield microsoft("FusedGemm", x[0], reals(8, 2), activation=name, **parameters)
    yield case("ImageScaler", image, opset=8, scale=0.5, bias=[1.0, -2.0, 3.0])
    yield case("Crop", image, opset=8, border=[1, 2, 2, 1])
    yield case("Crop", image, opset=8, border=[2, 1, 0, 0], scale=[2, 3])
    yield case("Scale", x, opset=8, scale=3.0)
    for op_type in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield case(op_type, x, opset=8, alpha=2.0, beta=-0.5)


FAMILIES = {
    family.__name__: list(family())
    for family in (grouped_attention, attention, quantised_by_microsoft, fused_and_withdrawn)
}
