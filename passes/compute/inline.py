"""Fusion by substitution: a load of a map's result becomes the map's formula."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.formula import (
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Where,
    arithmetic_cost,
    loads,
    substitute,
    walk,
    word_axis,
)
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.primitives.quantised import BYTES
from clmlc.dialects.sizes import (
    typical,
)
from clmlc.passes.compute.bulges import bulges, is_outsized
from clmlc.passes.compute.dataflow import Dataflow, FlowTensor, Node, as_tensor
from clmlc.passes.compute.patterns import (
    dimension_along,
    extent,
    is_intricate,
    is_product_by,
    loop_loads,
    makes_codes,
    map_axes,
    only_widens,
    reads_codes,
    scatters_lanes,
    vector_axis,
    word_loads,
)
from clmlc.passes.compute.repeats import Repeats
from clmlc.target import MATRIX_PRODUCTS, Target

MAX_NODES = 96
"""Operations in a formula, for each store. It bounds code size and compile time."""
_MAX_COPIED_NODES = 300
"""Operations that one substitution may add, over all the loads it replaces."""
_SPARE_COST = 2
"""Instructions per element that may be repeated to save a trip through memory."""
_FAR = 4
"""How much more that trip costs if it goes beyond a CPU core's cache."""
_TILE_COLUMNS = 8
_MAX_PROLOGUE_COST = 2
_FEW_TESTS = 3
_FEW_ROWS = 8
_MIN_TERMS_IN_LANES = 16


def inline_maps(flow: Dataflow, pointwise_only: bool) -> None:
    """Goes from consumers to producers, so that both arms of a diamond have joined by the time
    their common source is reached."""
    repeats, outsized = Repeats(), set(filter(is_outsized, bulges(flow)))
    for node in reversed(flow.nodes):
        if node.results[0].users and not node.results[0].fixed and map_axes(node) is not None:
            # Such as a mask, which is better computed again and again than stored.
            is_free = node.results[0] in outsized and outsized.isdisjoint(node.inputs)
            _inline(flow, node, pointwise_only, is_free, repeats)
    flow.remove_dead()


def _inline(
    flow: Dataflow, node: Node, pointwise_only: bool, is_free: bool, repeats: Repeats
) -> None:
    if pointwise_only and makes_codes(node):
        return  # It is better off as an epilogue.
    result, offer = node.results[0], repeats.once(_offer)
    offers = {user: offer(flow, user, node, pointwise_only) for user in result.users}
    takers = {user: count for user, count in offers.items() if count is not None}
    cost = arithmetic_cost(node.outline.stages[0].nodes)
    is_literal = not node.inputs and not node.outline.stages[0].stores[0].value.axes
    if cost and not reads_codes(node) and not is_free and not is_literal:
        if result.pinned or len(takers) != len(result.users):
            return
        size = typical(result.size)
        extra = sum(takers.values()) / size - 1
        large_inputs = sum(typical(tensor.size) >= size for tensor in node.inputs)
        spare = _SPARE_COST * (_FAR if _is_far(flow.target, node, takers) else 1)
        is_costly = cost * extra > spare or (extra > 0 and large_inputs > 1)
        if is_costly and not _is_cheaper_than_a_launch(flow.target, node, takers):
            return
    for user in takers:
        repeats.once(_take)(user, node, MATRIX_PRODUCTS in flow.target.features)
    if not result.users and not result.pinned:
        node.unlink()


def _is_far(target: Target, node: Node, takers: Mapping[Node, int]) -> bool:
    """Whether the result is large, and has too many readers for a group to keep it in scratch."""
    nbytes = typical(node.results[0].size) * node.results[0].dtype.itemsize
    return target.kind == "cpu" and len(takers) > 2 and nbytes > target.l2_bytes


def _is_cheaper_than_a_launch(target: Target, node: Node, takers: Mapping[Node, int]) -> bool:
    """Whether a GPU's products had better compute their rows, once for each tile that reads one."""
    stage, size = node.outline.stages[0], typical(node.results[0].size)
    are_products = all(is_product_by(user.body.stages[0], node.results[0]) for user in takers)
    if target.kind != "gpu" or not are_products:
        return False
    rates, each = target.rates, arithmetic_cost(stage.nodes) + len(stage.loads) - 1
    repeated = sum(takers.values()) / _TILE_COLUMNS * each / rates.items_per_cycle
    traffic = 2 * size * node.results[0].dtype.itemsize / rates.gpu_far_bytes_per_cycle
    return (repeated - traffic) / target.compute_units < rates.gpu_launch_cycles / 2


def _offer(flow: Dataflow, user: Node, producer: Node, pointwise_only: bool) -> int | None:
    """How often `user` would evaluate the formula of `producer`, if it can take that."""
    result = producer.results[0]
    if pointwise_only and not _is_pointwise(user, result):
        return None
    can_take = _can_take(flow, user, producer, _expansion(producer))
    return _evaluations(user.body.stages[0], result) if can_take else None


def _take(user: Node, producer: Node, has_matrix_units: bool) -> None:
    stage, result = user.body.stages[0], producer.results[0]
    # Matrix units multiply only what is exactly a half, as it was when it was stored.
    rounds = has_matrix_units and result.dtype == np.float16 and is_product_by(stage, result)
    user.update(Body((stage.rewritten(_expansion(producer, rounds)),)), producer.metadata)


def _expansion(node: Node, rounds: bool = False) -> Callable[[Expr], Expr]:
    """Puts the formula of a map in place of a load of its result."""
    stage, result, axes = node.body.stages[0], node.results[0], map_axes(node) or ()
    value = stage.stores[0].value
    if rounds and isinstance(value, Apply):
        value = Cast(value, result.dtype)

    def expand(expr: Expr) -> Expr:
        if not isinstance(expr, Load) or expr.tensor is not result:
            return expr
        values = {axis: part for axis, part in zip(axes, expr.indices, strict=True) if axis}
        return substitute(value, values)

    return expand


def _sites(stage: Stage, tensor: FlowTensor) -> list[Load]:
    return [load for load in stage.loads if load.tensor is tensor]


def _is_pointwise(user: Node, tensor: FlowTensor) -> bool:
    if map_axes(user) is None or only_widens(user):
        return False
    stage = user.body.stages[0]
    return all(load.subscripts == stage.stores[0].index for load in _sites(stage, tensor))


def _evaluations(stage: Stage, tensor: FlowTensor) -> int:
    outside = sum(isinstance(node, Load) and node.tensor is tensor for node in stage.outer_nodes)
    inside = sum(extent(node.over) for load, node in loop_loads(stage) if load.tensor is tensor)
    return extent(stage.axes) * (outside + inside)


def _can_take(flow: Dataflow, user: Node, producer: Node, expand: Callable[[Expr], Expr]) -> bool:
    stage, source, result = user.stage, producer.body.stages[0], producer.results[0]
    if stage is None:
        return False
    sites = _sites(stage, result)
    added = len(sites) * (len(source.nodes) - 1)
    if (
        any(load.operands for load in sites)
        or added > _MAX_COPIED_NODES
        or (added and len(stage.nodes) + added > MAX_NODES * len(stage.stores))
        or len({*user.inputs, *producer.inputs}) >= flow.target.max_arguments // 2
        or (word_loads(source) and not word_loads(stage).isdisjoint(sites))
        or (added and _depth(stage) + _depth(source) > MAX_NODES)
    ):
        return False
    is_window = flow.target.kind == "cpu" and len(sites) > _FEW_TESTS
    if is_window and (_pads_a_line(source, sites) or _gathers(source, flow.target)):
        return False
    nonlinear = (load for load in sites if not all(part.is_linear for part in load.indices))
    if any(is_intricate(node.indices) for node in walk(map(expand, nonlinear))):
        return False
    if not stage.reductions or (
        _evaluations(stage, result) <= typical(result.size) and not vector_axis(stage)
    ):
        return True
    in_loops = (load for load, _ in loop_loads(stage) if load.tensor is result)
    return all(_suits_a_loop(flow, stage, load, expand(load)) for load in in_loops)


def _pads_a_line(stage: Stage, sites: Sequence[Load]) -> bool:
    """Overlapping windows do better with a copy of such a line than with a test at each load."""
    value = stage.stores[0].value
    if not isinstance(value, Where) or not isinstance(value.otherwise, Const):
        return False
    padded = {axis for part in value.indices for axis in part.axes}
    dimensions = zip(*(load.subscripts for load in sites), strict=True)
    return len(padded) == 1 and sum(len(set(parts)) > 1 for parts in dimensions) == 1


def _gathers(stage: Stage, target: Target) -> bool:
    axis = vector_axis(stage)
    return axis is not None and scatters_lanes(stage.stores[0].value, axis, target.vector_lanes)


def _depth(stage: Stage) -> int:
    return max(store.value.depth for store in stage.stores)


def _suits_a_loop(flow: Dataflow, stage: Stage, old: Load, new: Expr) -> bool:
    """Whether `new` is as cheap as `old` in the inner loop of a product or a sliding window."""
    # A GPU hides the test for padding. A CPU does better with a padded copy in its cache.
    along = word_axis(old)
    if flow.target.kind == "gpu" and isinstance(new, Where) and isinstance(new.otherwise, Const):
        new = new if any(along in part.axes for part in new.conditions) else new.then
    if flow.target.kind == "gpu" and along is None and _is_a_prologue(stage, old, new):
        # A scale for each channel is read once for all the rows of a tile.
        found = (x for x in loads([new]) if x.operands or x.axes >= old.axes)
        return all(_suits_a_loop(flow, stage, old, load) for load in found)
    if not isinstance(new, Load) or new.operands:
        return isinstance(new, Const) or (along is None and _decodes_weights(new))
    if along is not None and not _can_be_a_word(new, along):
        return False
    if as_tensor(old.tensor).layout.is_texture and not as_tensor(new.tensor).layout.is_texture:
        return False
    nonlinear = [sum(not part.is_linear for part in load.indices) for load in (old, new)]
    if nonlinear[1] > nonlinear[0]:
        return False
    axis = vector_axis(stage)
    if axis is None or axis not in old.axes:
        return True
    before, after = (dimension_along(load.subscripts, axis) for load in (old, new))
    was_last, is_last = before == len(old.subscripts) - 1, after == len(new.subscripts) - 1
    if as_tensor(new.tensor).constant is not None or (after is not None and was_last <= is_last):
        return True
    return _suits_dot_products(stage, new)


def _is_a_prologue(stage: Stage, old: Load, new: Expr) -> bool:
    """Whether `new` scales or converts the rows of a product, which a whole tile then shares."""
    nodes = list(walk([new]))
    is_plain = not any(isinstance(node, Where) for node in nodes) and new.dtype.kind == "f"
    is_cheap = 0 < arithmetic_cost(nodes) <= _MAX_PROLOGUE_COST
    return is_plain and is_cheap and is_product_by(stage, as_tensor(old.tensor))


def _suits_dot_products(stage: Stage, load: Load) -> bool:
    """A few rows, as of a token's queries, are better summed in lanes than given a transpose."""
    summed = [axis for node in stage.reductions for axis in node.over]
    if len(summed) != 1 or extent(summed) < _MIN_TERMS_IN_LANES:
        return False
    is_along_rows = dimension_along(load.subscripts, summed[0]) == len(load.subscripts) - 1
    return is_along_rows and extent(x for x in stage.axes if x not in load.axes) <= _FEW_ROWS


def _decodes_weights(value: Expr) -> bool:
    """A register tile uses each weight several times, and bytes are a quarter of the traffic."""
    found = loads([value])
    are_known = all(as_tensor(x.tensor).constant is not None and not x.operands for x in found)
    is_plain = not any(isinstance(node, Where) for node in walk([value]))
    return (
        are_known and is_plain and value.dtype.kind == "f" and any(x.dtype in BYTES for x in found)
    )


def _can_be_a_word(load: Load, along: Axis) -> bool:
    """Whether its tensor has, or can be given, a layout in which the elements make up a word."""
    tensor, dimension = as_tensor(load.tensor), dimension_along(load.subscripts, along)
    if dimension is None or not (load.indices[dimension] - along).is_multiple_of(along.extent):
        return False
    address = tensor.layout.address(load.indices) - along
    is_word = along not in address.axes and address.is_multiple_of(along.extent)
    return is_word or (tensor.producer is not None and not tensor.pinned)
