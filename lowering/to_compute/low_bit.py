"""Products with weights that are quantised in blocks. The weights stay packed in memory."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from clmlc._common.contents import derived
from clmlc._common.storage import Block
from clmlc.dialects import primitives
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.formula import BYTE, Const, Expr, apply, const
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.device import with_placement
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.functions import FUNCTIONS, Array
from clmlc.dialects.primitives.base import compact
from clmlc.dialects.primitives.reduction import LEAST_PEAK
from clmlc.dialects.tensors import tensor_type
from clmlc.lowering.to_compute.nests import Nests, Point, read
from clmlc.passes.compute.dataflow import FlowTensor
from clmlc.passes.compute.patterns import map_axes
from clmlc.target import Target

_WORD_BITS = 32
_COLUMNS_AT_ONCE = 1024
_ITEMS_SIDE_BY_SIDE = 16


def quantized_matmul(
    nests: Nests,
    op: primitives.QuantizedMatmul,
    result: FlowTensor,
    a: FlowTensor,
    packed: FlowTensor,
    scales: FlowTensor,
    zero_points: FlowTensor,
) -> None:
    if not op.in_bytes or a.size == 0:
        _in_floats(nests, op, result, a, packed, scales, zero_points)
        return
    rows = _ByteRows(nests, a, op.run)
    if packed.constant is None or op.run * op.bits % _WORD_BITS:
        rounded = nests.temporary(a.shape, arithmetic_dtype(a.dtype), rows.value)
        _in_floats(nests, op, result, rounded, packed, scales, zero_points)
    else:
        _in_integers(nests, op, result, rows, packed, scales, zero_points)


def _in_floats(
    nests: Nests,
    op: primitives.QuantizedMatmul,
    result: FlowTensor,
    a: FlowTensor,
    packed: FlowTensor,
    scales: FlowTensor,
    zero_points: FlowTensor,
) -> None:
    over = (Axis("b", packed.shape[1]), Axis("k", packed.shape[2]), Axis("p", 8 // op.bits))
    block, byte, part = map(Index.of, over)
    dtype = arithmetic_dtype(a.dtype)

    def element(at: Point) -> Expr:
        bits = formula.cast(read(packed, (at[-1], block, byte)), np.int32)
        shifted = apply("shr", bits, formula.Position(part * op.bits))
        code = apply("and", shifted, const(2**op.bits - 1, np.int32))
        zero = formula.cast(read(zero_points, (at[-1], block)), dtype)
        steps = apply("sub", formula.cast(code, dtype), zero)
        weight = apply("mul", steps, read(scales, (at[-1], block)))
        left = read(a, (*at[:-1], block * op.block + byte * over[2].extent + part))
        return formula.reduce("add", over, apply("mul", left, weight))

    nests.define(result, element, vector=-1)


class _ByteRows:
    """A tensor as signed bytes, with the largest magnitude of each run along its last axis."""

    def __init__(self, nests: Nests, a: FlowTensor, run: int) -> None:
        self._nests, self._place = nests, Axis("j", run)
        shape, dtype = (*a.shape[:-1], a.shape[-1] // run), arithmetic_dtype(a.dtype)

        def element(at: Point, place: Index | Axis) -> Expr:
            return read(a, (*at[:-1], at[-1] * run + place))

        def peak(at: Point) -> Expr:
            return formula.reduce("max", [self._place], apply("abs", element(at, self._place)))

        def code(at: Point) -> Expr:
            bounded = apply("max", self.peaks.load(at[:-1]), const(LEAST_PEAK, dtype))
            steps = apply("mul", element(at[:-1], at[-1]), apply("div", const(127, dtype), bounded))
            return formula.cast(apply("round", steps), np.int8)

        self.peaks = nests.temporary(shape, dtype, peak)
        self.codes = nests.define(FlowTensor.fresh((*shape, run), np.dtype(np.int8)), code, -1)

    def value(self, at: Point) -> Expr:
        run, dtype = (*at[:-1], at[-1] // self._place.extent), self.peaks.dtype
        code = formula.cast(self.codes.load((*run, at[-1] % self._place.extent)), dtype)
        return apply("mul", code, apply("div", self.peaks.load(run), const(127, dtype)))

    def sums(self, factor: int) -> FlowTensor:
        def total(at: Point) -> Expr:
            code = formula.cast(self.codes.load((*at, Index.of(self._place))), np.int32)
            return apply("mul", formula.reduce("add", [self._place], code), const(factor, np.int32))

        return self._nests.temporary(self.peaks.shape, np.dtype(np.int32), total)


def _in_integers(
    nests: Nests,
    op: primitives.QuantizedMatmul,
    result: FlowTensor,
    rows: _ByteRows,
    packed: FlowTensor,
    scales: FlowTensor,
    zero_points: FlowTensor,
) -> None:
    """A sum in floats over the runs, each of which is summed in integers."""
    assert packed.constant is not None
    codes, zero = packed.constant.array, _uniform_value(zero_points)
    array = derived([codes], ("words", op.bits, op.run), partial(_as_words, codes, op.bits, op.run))
    words = _by_columns(FlowTensor.of_array(array, packed.constant), nests.target)
    scales, zero_points = (_by_columns(each, nests.target) for each in (scales, zero_points))
    sums, runs, count = (
        rows.sums(-1 if zero is None else -zero),
        Axis("b", words.shape[1]),
        words.shape[2],
    )
    run, dtype = Index.of(runs), rows.peaks.dtype

    def factors(at: Point, number: int) -> tuple[Expr, Expr]:
        word = words.load((at[-1], run, Index.of(number % count)))
        right = formula.word(rows.codes.load((*at[:-1], run, Index.of(BYTE) + 4 * number)))
        if op.bits == 8:
            return word, right
        if shift := number // count * op.bits:
            word = apply("shr", word, const(shift, np.int32))
        mask = const((2**op.bits - 1) * 0x01010101, np.int32)
        return apply("and", word, mask), right

    def dot_products(at: Point) -> Iterator[Expr]:
        name = "dot4_us" if op.bits == 8 else "dot4_small" if op.run % 32 else "dot32_nibbles"
        together = FUNCTIONS[name].arity // 2
        for first in range(0, op.run // 4, together):
            left, right = zip(*(factors(at, first + n) for n in range(together)), strict=True)
            yield apply(name, *left, *right)

    def element(at: Point) -> Expr:
        block = at[-1], run // (op.block // op.run)
        start = sums.load((*at[:-1], run))
        if zero is None:
            start = apply("mul", start, formula.cast(read(zero_points, block), np.int32))
        whole = formula.cast(reduce(partial(apply, "add"), dot_products(at), start), dtype)
        step = apply("mul", rows.peaks.load((*at[:-1], run)), read(scales, block))
        total = formula.reduce("add", [runs], apply("mul", whole, step))
        return apply("mul", total, const(1 / 127, dtype))

    nests.define(result, element, vector=-1)


def _uniform_value(tensor: FlowTensor) -> int | None:
    if (producer := tensor.producer) is not None:
        value = producer.body.stages[0].stores[0].value
        return int(value.value) if map_axes(producer) and isinstance(value, Const) else None
    array = None if tensor.constant is None else compact(tensor.constant.array)
    return int(array.min()) if array is not None and array.min() == array.max() else None


def _as_words(packed: Array, bits: int, run: int) -> Array:
    """As [columns, runs, words], so that a shift and a mask leave four neighbours in a word."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    words = np.zeros((len(packed), packed[0].size * 8 // (bits * run), run * bits // 8), np.uint8)
    for start in range(0, len(packed), _COLUMNS_AT_ONCE):
        piece = words[start : start + _COLUMNS_AT_ONCE]
        part = packed[start : start + _COLUMNS_AT_ONCE]
        codes = np.stack([(part >> shift) & (2**bits - 1) for shift in shifts], -1)
        codes = codes.reshape(*piece.shape[:2], len(shifts), -1)
        for field, shift in enumerate(shifts):
            piece |= codes[:, :, field] << shift
    return words.view("<i4")


def _by_columns(tensor: FlowTensor, target: Target) -> FlowTensor:
    """A layout that suits any register tile, so that a prompt and a token share their weights."""
    if tensor.constant is None or tensor.layout.block is not None:
        return tensor
    lanes = target.vector_lanes * (1 if target.kind == "cpu" else _ITEMS_SIDE_BY_SIDE)
    blocked = with_placement(tensor_type(tensor.shape, tensor.dtype), block=Block(0, lanes))
    return FlowTensor.of_array(tensor.constant.array, tensor.constant, blocked)
