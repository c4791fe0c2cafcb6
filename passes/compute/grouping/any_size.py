"""Groups are chosen at typical sizes, and their chunks then made to suit any size."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import takewhile
from math import prod

from clmlc._common.rounding import aligned, ceil_div
from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.typical import typical_stage, typical_type
from clmlc.dialects.sizes import Size, larger, most, smaller, typical
from clmlc.passes.compute.dataflow import Node, as_tensor
from clmlc.passes.compute.grouping.chunks import Cut, Member, Part, parts
from clmlc.target import Target

_SLACK = 4
_MANY_CHUNKS = 8
"""For each core."""


def has_constant_chunks(typical_count: int, target: Target) -> bool:
    return typical_count >= _MANY_CHUNKS * target.compute_units


def typical_nodes(real: Sequence[Node]) -> list[Node]:
    """Copies with constant sizes, on tensors of their own."""
    tensors: dict[Hashable, Hashable] = {
        tensor: replace(tensor, type=typical_type(tensor.type))
        for tensor in dict.fromkeys(tensor for node in real for tensor in node.tensors)
    }
    nodes: dict[Node, Node] = {}
    for node in real:
        names = {name: tensors[x] for name, x in zip(node.form.names, node.tensors, strict=True)}
        stage = typical_stage(node.form.body.stages[0], names)
        nodes[node] = Node(Body((stage,)), [as_tensor(tensors[node.results[0]])], node.metadata)
    for tensor in map(as_tensor, tensors.values()):
        tensor.users = {nodes.get(user, user): None for user in tensor.users}
    return list(nodes.values())


def cuts_for_any_size(
    members: Sequence[Member], chosen: Sequence[Cut], target: Target
) -> tuple[Sequence[Member], tuple[Cut, ...]]:
    """As many of the last `members` as can be a group, and their cuts.

    Every variable axis is cut if it can be, so that no chunk is larger than it is typically.
    """
    last = members[-1]
    sizes = {cut.axis.name: cut.size for cut in chosen}
    models = [Member(x, x.body.stages[0]) for x in typical_nodes([x.node for x in members])]
    real = parts(members, cuts_of_sizes(last, sizes, target))
    pairs = zip(parts(models, chosen), real, strict=False)
    # Rows of [batch * length] follow a cut of the length only while the batch is 1.
    following = takewhile(lambda pair: _followed(pair[0]) <= _followed(pair[1]), pairs)
    members = members[-len(list(following)) :]
    for axis in last.stage.axes:
        if type(axis.extent) is Size and axis.name not in sizes:
            more = {**sizes, axis.name: typical(axis.extent)}
            if _all_follow(members, cuts_of_sizes(last, more, target), axis):
                sizes = more
    return members, cuts_of_sizes(last, sizes, target)


def _followed(part: Part) -> set[str]:
    """The cut axes along which the member's share stays about as small as it is typically."""
    spans = part.spans.values()
    return {x.cut.axis.name for x in spans if most(x.size) <= _SLACK * typical(x.size)}


def _all_follow(members: Sequence[Member], cuts: Sequence[Cut], axis: Axis) -> bool:
    """Whether the members still join, and none has to repeat its work for each chunk of `axis`."""
    found = list(parts(members, cuts))
    return len(found) == len(members) and all(
        any(span.cut.axis == axis for span in part.spans.values())
        or typical(part.member.stage.size) * 8 < typical(members[-1].stage.size)
        for part in found
    )


def cuts_of_sizes(last: Member, sizes: dict[str, int], target: Target) -> tuple[Cut, ...]:
    """A variable axis has equal chunks, of at most the given size."""
    cuts: list[Cut] = []
    for axis in (axis for axis in last.stage.axes if axis.name in sizes):
        unit = last.stage.schedule.lanes if axis == last.vector else 1
        units, longest = ceil_div(axis.extent, unit), ceil_div(sizes[axis.name], unit)
        if type(units) is not Size or longest == 1:
            cuts.append(Cut.of(axis, units * unit, longest * unit))
            continue
        count = ceil_div(units, longest)
        if has_constant_chunks(typical(count), target):
            # The last one overhangs. That wastes little, and all scratch has constant sizes.
            cuts.append(Cut(axis, count * longest * unit, longest * unit, count))
            continue
        is_alone = prod(typical(cut.count) for cut in cuts) < target.compute_units
        if target.kind == "cpu" and is_alone and typical(count) > 1:
            count = aligned(count, min(typical(count), target.compute_units))
        size = smaller(larger(ceil_div(units, count), 1), longest)
        cuts.append(Cut(axis, units * unit, size * unit, count))
    return tuple(cuts)
