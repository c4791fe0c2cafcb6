"""Convolutions and pooling. Each reads a padded copy, which fusion then inlines or stages."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects import primitives
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.body import Store
from clmlc.dialects.compute.formula import Expr, apply, const
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.primitives.window import Sliding
from clmlc.dialects.sizes import (
    symbols_of,
)
from clmlc.lowering.to_compute.nests import Nests, Point, axes_for, point, read
from clmlc.passes.compute.dataflow import FlowTensor


def window_at(op: Sliding, at: Sequence[Index], taps: Sequence[Axis]) -> Point:
    steps = zip(at, op.strides, point(taps), op.dilations, strict=True)
    return tuple(i * stride + tap * dilation for i, stride, tap, dilation in steps)


def padded_for(
    nests: Nests, op: Sliding, x: FlowTensor, result: FlowTensor, taps: Sequence[Axis], fill: Expr
) -> FlowTensor:
    reach = window_at(op, point(axes_for(result.shape[2:])), taps)
    return nests.padded(x, op.pads_low, [i.high + 1 for i in reach], fill)


def _with_bias(total: Expr, channel: Index, bias: Sequence[FlowTensor]) -> Expr:
    return apply("add", total, read(bias[0], [channel])) if bias else total


def conv(
    nests: Nests,
    op: primitives.Conv,
    result: FlowTensor,
    x: FlowTensor,
    weights: FlowTensor,
    *bias: FlowTensor,
) -> None:
    channel, taps = Axis("c", weights.shape[1]), axes_for(weights.shape[2:], "k")
    source = padded_for(nests, op, x, result, taps, const(0, x.dtype))
    # With channels innermost, a texture's test for padding is made once for each tap.
    over = [*taps, channel] if x.layout.is_texture else [channel, *taps]

    def element(at: Point) -> Expr:
        group = at[1] // (result.shape[1] // op.groups)
        pixel = read(
            source, (at[0], group * channel.extent + channel, *window_at(op, at[2:], taps))
        )
        product = apply("mul", pixel, read(weights, (at[1], *point([channel, *taps]))))
        return _with_bias(formula.reduce("add", over, product), at[1], bias)

    nests.define(result, element, vector=1)


def conv_transpose(
    nests: Nests,
    op: primitives.ConvTranspose,
    result: FlowTensor,
    x: FlowTensor,
    weights: FlowTensor,
    *bias: FlowTensor,
) -> None:
    """Output `stride * position + phase` only meets the taps of that phase, so none is wasted."""
    spans = [(k - 1) * d + 1 for k, d in zip(weights.shape[2:], op.dilations, strict=True)]
    sides = list(zip(result.shape[2:], op.pads_low, op.strides, strict=True))
    firsts = [low // stride for _, low, stride in sides]
    counts = [(size + low - 1) // stride + 1 - low // stride for size, low, stride in sides]
    batch, filter_ = axes_for(result.shape[:2])
    phases, positions = axes_for(op.strides, "p"), axes_for(counts, "q")
    taps = axes_for(
        [ceil_div(span, stride) for span, stride in zip(spans, op.strides, strict=True)], "k"
    )
    channel = Axis("c", x.shape[1] // op.groups)

    margins = [tap.extent - 1 for tap in taps]
    needed = list(map(sum, zip(margins, firsts, counts, strict=True)))
    source = nests.padded(x, margins, needed, const(0, x.dtype))

    outputs: list[Index] = []
    inputs: list[Index] = []
    kernel: list[Index] = []
    exists: list[Index] = []
    for d, (stride, dilation) in enumerate(zip(op.strides, op.dilations, strict=True)):
        position = Index.of(positions[d]) + firsts[d]
        offset = Index.of(taps[d]) * stride + phases[d]
        outputs.append(position * stride + phases[d] - op.pads_low[d])
        inputs.append(position + margins[d] - taps[d])
        kernel.append(offset // dilation)
        exists += [spans[d] - 1 - offset, 0 - offset % dilation]

    image, feature = point([batch, filter_])
    plane = feature // weights.shape[1] * channel.extent + channel
    weight = read(weights, (plane, feature % weights.shape[1], *kernel))
    product = apply("mul", read(source, (image, plane, *inputs)), weight)
    term = formula.where(exists, product, const(0, x.dtype))
    value = _with_bias(formula.reduce("add", [channel, *taps], term), feature, bias)
    store = Store(result, (image, feature, *outputs), value)
    nests.stage([batch, filter_, *phases, *positions], store, vector=filter_)


def pool(nests: Nests, op: primitives.Pool, result: FlowTensor, x: FlowTensor) -> None:
    kind = "max" if op.kind == "max" else "add"
    taps = axes_for(op.window, "k")
    dtype = arithmetic_dtype(x.dtype)
    source = padded_for(nests, op, x, result, taps, formula.identity(kind, dtype))

    def element(at: Point) -> Expr:
        total = formula.reduce(kind, taps, read(source, (*at[:2], *window_at(op, at[2:], taps))))
        if op.kind == "max":
            return total
        if symbols_of(x.shape[2:]):
            along = (formula.Position(_count(op, x, d, i)) for d, i in enumerate(at[2:]))
            return apply("div", total, formula.cast(reduce(partial(apply, "mul"), along), dtype))
        counts = reduce(np.multiply.outer, _counts(op, x, result)).astype(dtype)
        if counts.min() == counts.max():
            return apply("div", total, const(counts.min(), dtype))
        return apply("div", total, FlowTensor.of_array(counts).load(at[2:]))

    nests.define(result, element, vector=1)


def _count(op: primitives.Pool, x: FlowTensor, d: int, position: Index) -> Index:
    """How many taps an average counts at a position along the spatial axis `d`."""
    size = x.shape[2 + d]
    low, high = (-op.pads_low[d], size + op.pads_high[d]) if op.count_pads else (0, size)
    start = position * op.strides[d] - op.pads_low[d]

    def taps_before(place: int) -> Index:
        return ((place - 1 - start) // op.dilations[d] + 1).clamp(0, op.window[d])

    return taps_before(high) - taps_before(low)


def _counts(op: primitives.Pool, x: FlowTensor, result: FlowTensor) -> list[np.ndarray]:
    """For each spatial axis, a table of `_count`, which is quicker to load than to compute."""
    counts: list[np.ndarray] = []
    for d, axis in enumerate(axes_for(result.shape[2:])):
        values = _count(op, x, d, Index.of(axis)).evaluate({axis: np.arange(axis.extent)})
        counts.append(np.broadcast_to(values, axis.extent))
    return counts
