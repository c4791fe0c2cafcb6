"""Says whether Winograd pays, and with which transforms. Times are in cycles, over all cores."""

from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.sizes import typical
from clmlc.passes.compute import machine
from clmlc.passes.compute.patterns import extent, scatters_lanes
from clmlc.passes.compute.winograd.convolution import Convolution
from clmlc.passes.compute.winograd.transforms import F4, Transforms
from clmlc.target import Target

_REQUIRED_GAIN = {"cpu": 0.92, "gpu": 0.8}
"""Winograd rounds a little more, so it has to win clearly. The model of a GPU is the rougher."""
_ROUGHER = 1.08
"""So does each pair of points beyond F(4, 3)'s, which about doubles the error."""
_USUAL_GROWTH = 4
"""Of the weights, as in F(4, 3) along two axes. A strided layer's could grow 16 times."""
_FEW_WEIGHTS = 1 << 22
"""So many are accepted whatever they have grown from."""
_GPU_TERM_INSTRUCTIONS = 1.5
_GPU_MEMORY_SHARE = 1 / 3
"""Of the rate at which a GPU's shared cache answers, for tensors that do not stay in it."""


def best_transforms(conv: Convolution, target: Target) -> Transforms | None:
    """The cheapest transforms, if they beat the direct method."""
    pixels = extent((*conv.batch, *(side.place for side in conv.sides)))
    depth = round(extent(conv.stage.reductions[0].over) * conv.weight_mask().mean())
    direct = _products(conv, target, 1, pixels, depth)
    modest = (x for x in conv.transforms(target) if _is_modest(conv, x, depth))
    costs = {x: _cycles(conv, target, x) * _roughness(x) for x in modest}
    best = min(costs, key=costs.__getitem__, default=None)
    return best if best and costs[best] < _REQUIRED_GAIN[target.kind] * direct else None


def _is_modest(conv: Convolution, transforms: Transforms, depth: int) -> bool:
    """Whether the transformed weights are small enough to store."""
    sides = zip(conv.sides, transforms, strict=True)
    each = conv.channels.extent * prod(x.inputs * x.pieces(side.tap.extent) for side, x in sides)
    count = each * extent((conv.filters, *conv.phases))
    return each <= _USUAL_GROWTH * depth or count <= _FEW_WEIGHTS


def _roughness(transforms: Transforms) -> float:
    return _ROUGHER ** sum(max(len(each.nodes) - len(F4.nodes), 0) for each in transforms)


def _products(conv: Convolution, target: Target, count: int, rows: int, depth: int) -> float:
    count *= extent(conv.phases)
    weights = count * depth * conv.filters.extent
    if target.kind == "gpu":
        cycles = weights * rows * _GPU_TERM_INSTRUCTIONS / target.rates.items_per_cycle
        waiting = _gpu_traffic(weights * conv.weight_dtype.itemsize, target)
        return max(cycles, waiting) + 0.5 * min(cycles, waiting)
    vectors = ceil_div(conv.filters.extent, target.vector_lanes)
    cycles = count * machine.product_cycles(rows, vectors, depth, target)
    return machine.with_traffic(cycles, 4 * weights, target)


def _gpu_traffic(nbytes: float, target: Target) -> float:
    return nbytes / (_GPU_MEMORY_SHARE * target.rates.gpu_far_bytes_per_cycle)


def _cycles(conv: Convolution, target: Target, transforms: Transforms) -> float:
    sides = list(zip(conv.sides, transforms, strict=True))
    tiles = extent(conv.batch) * prod(typical(side.tiles(x)) * side.dilation for side, x in sides)
    points, phases = prod(x.inputs for x in transforms), extent(conv.phases)
    pieces = prod(x.pieces(side.tap.extent) for side, x in sides)
    products = _products(conv, target, points, tiles, conv.channels.extent * pieces)
    if target.kind == "gpu":
        # Each transform is a launch, whose result is written and read again.
        stored = tiles * points * (conv.channels.extent + phases * conv.filters.extent)
        launches = 2 * target.rates.gpu_launch_cycles * target.compute_units
        return products + _gpu_traffic(2 * stored * conv.tile_dtype.itemsize, target) + launches
    before, after = (ceil_div(x.extent, target.vector_lanes) for x in (conv.channels, conv.filters))
    transform = sum(points // x.inputs * x.instructions for x in transforms)
    launch = target.rates.cpu_launch_cycles * target.compute_units
    cycles = products + tiles * (before + phases * after) * transform + launch
    if scatters_lanes(conv.pixel, conv.channels, target.vector_lanes):
        pixels = tiles * prod(x.outputs for x in transforms)
        cycles += pixels * before * machine.gather_cycles(target.vector_lanes)
    return cycles
