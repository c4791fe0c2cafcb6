"""Rewrites a convolution as two transforms around a batch of matrix products."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from xdsl.ir import Attribute, Operation

from clmlc._common.contents import derived
from clmlc._common.mapped import spool
from clmlc._common.storage import TEXEL_LANES, Block
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Expr
from clmlc.dialects.compute.index import Axis, Index, open_conditions, within
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.device import TEXTURE_NHWC, with_placement
from clmlc.dialects.functions import Array
from clmlc.dialects.tensors import tensor_type
from clmlc.errors import Error
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node, as_tensor
from clmlc.passes.compute.patterns import new_axis
from clmlc.passes.compute.repeats import Repeats
from clmlc.passes.compute.winograd import cost, integers
from clmlc.passes.compute.winograd.convolution import Convolution
from clmlc.passes.compute.winograd.transforms import TAPS, Pair, Transform
from clmlc.passes.device.textures import texture_problem
from clmlc.target import Target

Line = Callable[[Sequence[Expr]], list[Expr]]


@dataclass(frozen=True)
class Winograd(DataflowPass):
    """Computes 3x3 convolutions with F(4, 3) or F(2, 3), where the cost model says so.

    `tile=2` or `tile=4` uses that size wherever it applies.
    """

    name = "compute-winograd"

    tile: int = 0

    def transform(self, flow: Dataflow) -> None:
        if self.tile not in (0, 2, 4):
            raise Error(f"a Winograd tile is 2 or 4, not {self.tile}")
        steps: list[Node | Operation] = []
        choose = Repeats().once(_transforms)
        for step in flow.steps:
            if isinstance(step, Node) and step.is_free:
                pair = choose(step, self.tile, flow.target)
                if pair and (conv := Convolution.match(step.body.stages[0], flow.target)):
                    steps += _Rewrite(conv, *pair, flow.target).apply(step)
            steps.append(step)
        flow.steps = steps


def _transforms(node: Node, tile: int, target: Target) -> Pair | None:
    conv = Convolution.match(node.body.stages[0], target)
    if conv is None or not tile:
        return conv and cost.best_transforms(conv, target)
    return next((x for x in conv.transforms(target) if x[0].outputs == x[1].outputs == tile), None)


class _Rewrite:
    def __init__(
        self, conv: Convolution, down: Transform, across: Transform, target: Target
    ) -> None:
        self._conv, self._down, self._across, self._target = conv, down, across, target
        tall, wide = conv.tile_counts(down, across)
        self._tiles = (
            *conv.batch,
            new_axis("y", tall, conv.stage),
            new_axis("x", wide, conv.stage),
        )
        self._point = new_axis("t", down.inputs * across.inputs, conv.stage)
        self._headroom = down.input_gain * across.input_gain if conv.tile_dtype == np.float16 else 1
        """Halves are stored this much smaller, so that a sum of pixels cannot overflow."""
        extents = [axis.extent for axis in (self._point, *self._tiles)]
        self._inputs, self._products = (
            FlowTensor(self._placed(tensor_type((axis.extent, *extents), conv.tile_dtype), 0))
            for axis in (conv.channels, conv.filters)
        )

    def _placed(self, type_: Attribute, axis: int) -> Attribute:
        """In a texture, if the weights were in one and it fits."""
        texture = with_placement(type_, scope=TEXTURE_NHWC, block=Block(axis, TEXEL_LANES))
        is_wanted = as_tensor(self._conv.weight.tensor).layout.is_texture
        return texture if is_wanted and not texture_problem(texture, self._target) else type_

    def apply(self, node: Node) -> list[Node]:
        """Makes `node` the output transform, and returns the kernels that go before it."""
        earlier = [
            Node(Body((self._input_transform(),)), [self._inputs], node.metadata),
            Node(Body((self._multiplication(),)), [self._products], node.metadata),
        ]
        for each in earlier:
            each.link()
        node.update(Body((self._output_transform(),)))
        return earlier

    def _at(self, row: int, column: int) -> dict[Axis, Index]:
        conv = self._conv
        return {
            conv.rows: Index.of(self._tiles[-2]) * self._down.outputs + row,
            conv.columns: Index.of(self._tiles[-1]) * self._across.outputs + column,
        }

    def _stage(self, vector: Axis, stores: Sequence[Store], *outer: Axis) -> Stage:
        axes = tuple(axis for axis in (*outer, *self._tiles, vector) if axis.extent != 1)
        return Stage(axes, tuple(stores), Schedule(vector.name))

    def _input_transform(self) -> Stage:
        conv = self._conv
        first_tap = dict.fromkeys(conv.taps, Index.of(0))
        extents = [axis.extent + TAPS - 1 for axis in (conv.rows, conv.columns)]

        def pixel(row: int, column: int) -> Expr:
            # What a ragged tile reads past the edge must be finite: it cancels, but not exactly.
            at = self._at(row, column)
            inside = within([at[conv.rows], at[conv.columns]], extents)
            value = formula.substitute(conv.pixel, {**at, **first_tap})
            value = formula.where(inside, value, formula.const(0, value.dtype))
            return integers.as_number(value) if conv.in_integers else value

        patch = [
            [pixel(i, j) for j in range(self._across.inputs)] for i in range(self._down.inputs)
        ]
        values = _both_ways(patch, self._down.of_inputs, self._across.of_inputs)
        if conv.in_integers:
            values = integers.as_words(values, (self._down, self._across))
        values = [[_scaled(value, 1 / self._headroom) for value in row] for row in values]
        stores = [
            Store(self._inputs, self._index(conv.channels, point), value)
            for point, value in enumerate(value for row in values for value in row)
        ]
        return self._stage(conv.channels, stores)

    def _multiplication(self) -> Stage:
        conv = self._conv
        constant = as_tensor(conv.weight.tensor).constant
        assert constant is not None
        places = conv.weight_places()
        down, across = self._down.filter_matrix(), self._across.filter_matrix()
        shape = (self._point.extent, conv.channels.extent, conv.filters.extent)

        def transform() -> Array:
            taps = constant.array[tuple(places)]
            taps, dtype = taps.transpose(2, 3, 1, 0), conv.weight_dtype
            if conv.in_integers:
                taps = integers.halves_of(taps)
            flat = taps.astype(np.float64, order="C").reshape(TAPS, TAPS, -1)

            def stored(values: Array) -> Array:
                return (
                    np.rint(values).astype(np.int16) if conv.in_integers else values.astype(dtype)
                )

            # One point at a time, and without BLAS, whose threads would spin beside the compiler.
            def points() -> Iterator[Array]:
                for line in (np.einsum("y,yxn->xn", row, flat) for row in down):
                    yield from (stored(np.einsum("x,xn->n", row, line)) for row in across)

            return spool(prod(shape) * dtype.itemsize, points).view(dtype).reshape(shape)

        array = derived(
            [constant.array, down, across, *places], (conv.weight_dtype, shape), transform
        )
        weights = FlowTensor.of_array(
            array, constant, self._placed(tensor_type(shape, array.dtype), 2)
        )
        term = formula.apply(
            conv.function,
            self._inputs.load(self._index(conv.channels, self._point)),
            weights.load(map(Index.of, (self._point, conv.channels, conv.filters))),
        )
        total = formula.reduce("add", [conv.channels], term)
        store = Store(self._products, self._index(conv.filters, self._point), total)
        return self._stage(conv.filters, [store], self._point)

    def _output_transform(self) -> Stage:
        conv, width = self._conv, self._across.inputs
        patch: list[list[Expr]] = [
            [self._products.load(self._index(conv.filters, i * width + j)) for j in range(width)]
            for i in range(self._down.inputs)
        ]
        totals = _both_ways(patch, self._down.of_products, self._across.of_products)
        stores: list[Store] = []
        for row, column in product(range(self._down.outputs), range(self._across.outputs)):
            at = self._at(row, column)
            inside = within(
                [at[conv.rows], at[conv.columns]], [conv.rows.extent, conv.columns.extent]
            )
            total = _scaled(totals[row][column], self._headroom)
            if conv.in_integers:
                total = integers.unscaled(total, (self._down, self._across))
            for store in _with_total(conv.stage, total, at).stores:
                if (conditions := open_conditions([*store.conditions, *inside])) is not None:
                    stores.append(Store(store.tensor, store.index, store.value, conditions))
        return self._stage(conv.filters, stores)

    def _index(self, channel: Axis, point: Axis | int) -> tuple[Index, ...]:
        return tuple(map(Index.of, (channel, point, *self._tiles)))


def _scaled(value: Expr, factor: float) -> Expr:
    return value if factor == 1 else formula.apply("mul", value, formula.const(factor, value.dtype))


def _with_total(stage: Stage, total: Expr, at: dict[Axis, Index]) -> Stage:
    return stage.rewritten(lambda node: total if isinstance(node, formula.Reduce) else node, at)


def _both_ways(patch: Sequence[Sequence[Expr]], down: Line, across: Line) -> list[list[Expr]]:
    columns = [down(column) for column in zip(*patch, strict=True)]
    return [across(row) for row in zip(*columns, strict=True)]
