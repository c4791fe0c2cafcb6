"""The fused ops that ONNX Runtime's optimisers write in its own domain, apart from attention."""

import numpy as np

from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.activations import exact_gelu, tanh_gelu
from clmlc.lowering.onnx.operators.convolution import conv
from clmlc.lowering.onnx.operators.indices import checked_indices, take
from clmlc.lowering.onnx.operators.linear import gemm, product
from clmlc.lowering.onnx.operators.named_activations import activate, default_parameters
from clmlc.lowering.onnx.operators.normalization import affine, inverse_rms, standardised
from clmlc.lowering.onnx.operators.quantization import MICROSOFT
from clmlc.lowering.onnx.operators.windows import WINDOW_ATTRIBUTES
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


@OPERATORS.define("Gelu", domain=MICROSOFT, widen=True)
def gelu(node: Node, x: Tensor) -> Tensor:
    return exact_gelu(x)


@OPERATORS.define("BiasGelu", domain=MICROSOFT, widen=True)
def bias_gelu(node: Node, x: Tensor, bias: Tensor) -> Tensor:
    return exact_gelu(x + bias)


@OPERATORS.define("FastGelu", domain=MICROSOFT, widen=True)
def fast_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return tanh_gelu(x if bias is None else x + bias)


@OPERATORS.define("QuickGelu", domain=MICROSOFT, widen=True, attributes=("alpha",))
def quick_gelu(node: Node, x: Tensor) -> Tensor:
    return x * (x * node.real("alpha", 1.702)).apply("sigmoid")


@OPERATORS.define(
    "FusedConv",
    domain=MICROSOFT,
    widen=True,
    attributes=(*WINDOW_ATTRIBUTES, "dilations", "group", "activation", "activation_params"),
)
def fused_conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    y = conv(node, x, weights, bias)
    y = y if residual is None else y + residual
    if not node.has("activation"):
        return y
    return activate(y, node.text("activation"), *node.reals("activation_params", ()))


@OPERATORS.define(
    "FusedGemm",
    domain=MICROSOFT,
    widen=True,
    attributes=(
        "alpha",
        "beta",
        "transA",
        "transB",
        "activation",
        "activation_alpha",
        "activation_beta",
        "activation_gamma",
    ),
)
def fused_gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    activation = node.text("activation")
    names = "activation_alpha", "activation_gamma" if activation == "Selu" else "activation_beta"
    defaults = zip(names, default_parameters(activation), strict=False)
    return activate(gemm(node, a, b, c), activation, *(node.real(*each) for each in defaults))


@OPERATORS.define(
    "FusedMatMul",
    domain=MICROSOFT,
    widen=True,
    attributes=("alpha", "transA", "transB", "transBatchA", "transBatchB"),
)
def fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def arranged(x: Tensor, side: str) -> Tensor:
        x = x.move_axis(0, -2) if node.flag(f"transBatch{side}") else x
        return x.move_axis(-1, -2) if node.flag(f"trans{side}") and x.rank > 1 else x

    return product(arranged(a, "A"), arranged(b, "B")) * node.real("alpha", 1.0)


@OPERATORS.define("SkipLayerNormalization", domain=MICROSOFT, attributes=("epsilon",))
def skip_layer_normalization(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    total, epsilon = _skip_sum(x, skip, bias), node.real("epsilon", 1e-12)
    result = affine(standardised(total, [-1], epsilon), scale, shift)
    mean = total.mean([-1])
    return result.cast(x.dtype), mean, inverse_rms(total - mean, [-1], epsilon), total.cast(x.dtype)


@OPERATORS.define("SkipSimplifiedLayerNormalization", domain=MICROSOFT, attributes=("epsilon",))
def skip_rms_normalization(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    total = _skip_sum(x, skip, bias)
    inverse = inverse_rms(total, [-1], node.real("epsilon", 1e-12))
    result, mean = affine(total * inverse, scale, None), inverse.like(0).broadcast(inverse.shape)
    return result.cast(x.dtype), mean, inverse, total.cast(x.dtype)


def _skip_sum(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    return (x.widen() if bias is None else x.widen() + bias.widen()) + skip.widen()


@OPERATORS.define(
    "EmbedLayerNormalization", domain=MICROSOFT, attributes=("epsilon", "mask_index_type")
)
def embed_layer_normalization(
    node: Node,
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    def embedded(table: Tensor, ids: Tensor) -> Tensor:
        return take(table, checked_indices(ids, table.shape[0]), 0).widen()

    positions = node.builder.positions(words.shape, 1) if positions is None else positions
    total = embedded(word_table, words) + embedded(position_table, positions)
    if segments is not None and segment_table is not None:
        total += embedded(segment_table, segments)
    result = affine(standardised(total, [-1], node.real("epsilon", 1e-12)), scale, shift)
    mask = node.builder.full(words.shape, 0, np.int32) if mask is None else mask
    lengths = mask.eq(1).cast(np.int32).sum([1]).squeeze(1)
    return result.cast(scale.dtype), lengths, total.cast(scale.dtype)
