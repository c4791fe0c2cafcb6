"""Epilogues: a map over a kernel's result is computed as each element is produced."""

from collections.abc import Mapping

from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Expr, Load, rewrite
from clmlc.dialects.compute.index import (
    Atom,
    Axis,
    Index,
    flatten,
    open_conditions,
    weighted_sum,
    within,
)
from clmlc.dialects.sizes import (
    least,
    most,
)
from clmlc.passes.compute.dataflow import Dataflow, FlowTensor, Node
from clmlc.passes.compute.patterns import (
    dimension_along,
    is_intricate,
    map_axes,
    only_widens,
    vector_axis,
    vector_dimension_wanted,
    word_loads,
)
from clmlc.passes.compute.repeats import Repeats

_MAX_EPILOGUE_NODES = 32
"""An epilogue is written out for every point of a register tile."""
_MAX_REQUANTISING_NODES = 80
"""Each conversion to or from bytes takes several, which are mostly literals."""


def attach_epilogues(flow: Dataflow, pointwise_only: bool) -> None:
    """The fused kernel takes the map's place, where all that the map reads is ready."""
    position = {node: number for number, node in enumerate(flow.nodes)}
    repeats = Repeats()
    for node in position:
        if map_axes(node) is None:
            continue
        sources = [t.producer for t in node.inputs if t.producer and _is_private_to(t, node)]
        for producer in sorted(sources, key=position.__getitem__, reverse=True):
            if len({*node.inputs, *producer.inputs}) >= flow.target.max_arguments // 2:
                continue
            attach = repeats.once(_attach, near=list(node.results[0].users))
            if attach(producer, node, pointwise_only):
                break
    flow.remove_dead()


def _attach(producer: Node, consumer: Node, pointwise_only: bool) -> bool:
    if fused := _fused(producer, consumer, pointwise_only):
        producer.unlink()
        consumer.update(Body((fused,)), producer.metadata)
    return fused is not None


def _is_private_to(tensor: FlowTensor, user: Node) -> bool:
    return not tensor.pinned and len(tensor.users) == 1 and tensor.size == user.results[0].size


def _fused(producer: Node, consumer: Node, pointwise_only: bool) -> Stage | None:
    stage, epilogue, tensor = producer.stage, consumer.body.stages[0], producer.results[0]
    if stage is None or map_axes(producer) is not None:
        return None
    sites = [load for load in epilogue.loads if load.tensor is tensor]
    in_integers = any(node.dtype.kind == "i" for node in stage.reductions)
    budget = _MAX_REQUANTISING_NODES if in_integers else _MAX_EPILOGUE_NODES
    budget -= len(stage.outer_nodes) // len(stage.stores)
    if len(sites) != 1 or sites[0].operands or len(epilogue.nodes) > budget:
        return None
    site, final = sites[0], epilogue.stores[0]
    if site in word_loads(epilogue):
        return None
    pointwise = site.subscripts == final.index
    if pointwise_only and (not pointwise or only_widens(consumer)):
        return None
    stores: list[Store] = []
    for store in stage.stores:
        values = _inverse(site, tensor, epilogue.axes, store.index)
        conditions = open_conditions([*store.conditions, *_lost_bounds(store, tensor, pointwise)])
        if values is None or conditions is None:
            return None
        index = tuple(part.substitute(values) for part in final.index)
        if not pointwise and is_intricate(index):
            return None
        value = _applied(final.value, values, tensor, store.value)
        stores.append(Store(final.tensor, index, value, conditions))
    fused = Stage(stage.axes, tuple(stores), stage.schedule)
    return fused if _stores_whole_vectors(fused, consumer.results[0], pointwise) else None


def _lost_bounds(store: Store, tensor: FlowTensor, pointwise: bool) -> list[Index]:
    """A store that was out of bounds must stay dropped. A pointwise map leaves it out of bounds,
    except along a dimension of one element, where the map's subscript is 0."""
    lost = [d for d, size in enumerate(tensor.shape) if size == 1 or not pointwise]
    return within([store.index[d] for d in lost], [tensor.shape[d] for d in lost])


def _applied(
    epilogue: Expr, values: Mapping[Axis, Index], tensor: FlowTensor, element: Expr
) -> Expr:
    def visit(node: Expr) -> Expr:
        return element if isinstance(node, Load) and node.tensor is tensor else node

    return rewrite([epilogue], visit, values)[0]


def _inverse(
    site: Load, tensor: FlowTensor, axes: tuple[Axis, ...], element: tuple[Index, ...]
) -> dict[Axis, Index] | None:
    """The one point of `axes` at which `site` reads `element`, if it reads each element once."""
    if open_conditions(within(site.indices, tensor.shape)) != ():
        return None
    permuted = {part.as_axis: at for part, at in zip(site.indices, element, strict=True)}
    if all(axis in permuted for axis in axes):
        return {axis: permuted[axis] for axis in axes}

    def solve(position: Index) -> dict[Axis, Index]:
        digits: dict[Axis, list[tuple[Index, int]]] = {axis: [] for axis in axes}
        for atom, stride in address.terms.items():
            if (digit := _digit(atom)) and stride > 0:
                radix = Index({atom: 1}, 0).high + 1
                digits[digit[0]].append((position // stride % radix, digit[1]))
        return {axis: weighted_sum(parts) for axis, parts in digits.items()}

    # Reshapes and transposes permute the digits of a position. Guess that, then prove it.
    address = flatten(site.indices, tensor.shape)
    position = Index.of(Axis("position", tensor.size))
    guess = solve(position)
    if address.substitute(guess) != position or any(
        least(a.extent - guess[a].high) < 1 for a in axes
    ):
        return None
    return solve(flatten(element, tensor.shape))


def _digit(atom: Atom) -> tuple[Axis, int] | None:
    """The axis of which `atom` is a run of digits, and the weight of the lowest."""
    if isinstance(atom, Axis):
        return atom, 1
    match list(atom.operand.terms.items()):
        case [(inner, 1)] if atom.kind != "clamp" and (digit := _digit(inner)):
            return digit[0], digit[1] * (atom.divisor if atom.kind == "floordiv" else 1)
        case _:
            return None


def _stores_whole_vectors(stage: Stage, result: FlowTensor, pointwise: bool) -> bool:
    """Whether some layout of the result suits both the stage's lanes and the result's readers."""
    layout, axis = result.layout, vector_axis(stage)
    if layout.block is not None and layout.is_texture:
        along = [store.index[layout.block.axis] for store in stage.stores]
        plain = along[0].as_axis and along[0].as_axis.extent == layout.shape[layout.block.axis]
        one_channel = layout.shape[layout.block.axis] == 1
        return one_channel or all(
            plain
            and part == along[0]
            and sum(not part.axes.isdisjoint(other.axes) for other in store.index) == 1
            and all(part.axes.isdisjoint(condition.axes) for condition in store.conditions)
            for part, store in zip(along, stage.stores, strict=True)
        )
    if pointwise or axis is None or result.pinned:
        return True
    lane = Axis("lane", min(most(axis.extent), 8))
    probe = {axis: Index.of(Axis("block", axis.extent // lane.extent)) * lane.extent + lane}
    dimension = dimension_along((part.substitute(probe) for part in stage.stores[0].index), lane)
    return dimension is not None and vector_dimension_wanted(result) in (None, dimension)
