"""A strided convolution is one of unit strides, whose channels are the phases of the old ones."""

from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Apply, Load, Reduce
from clmlc.dialects.compute.index import Axis, Index, unflatten
from clmlc.dialects.sizes import symbols_of


def with_unit_strides(stage: Stage) -> Stage:
    """The same sums, in which a tap moves the pixel as far as a step of the output does.

    Where a stride does not divide the window, some phases have a tap that does not exist.
    """
    match stage.reductions:
        case [Reduce("add", [channel, *taps], Apply("mul", (pixel, Load() as weight))) as total]:
            found = {tap: _sliding(formula.loads([pixel]), stage, tap) for tap in taps}
        case _:
            return stage
    sides = {tap: side for tap, side in found.items() if side}
    if not sides or symbols_of(axis.extent for axis in total.over):
        return stage
    counts = [min(stride, tap.extent) for tap, (_, stride) in sides.items()]
    merged = Axis(channel.name, prod(counts) * channel.extent)
    *phases, within_phase = unflatten(Index.of(merged), [*counts, channel.extent])
    shorter = {tap: Axis(tap.name, ceil_div(tap.extent, s)) for tap, (_, s) in sides.items()}
    values = {channel: within_phase}
    exists: list[Index] = []
    is_read: list[Index] = []
    for (tap, (place, stride)), phase in zip(sides.items(), phases, strict=True):
        values[tap] = Index.of(shorter[tap]) * stride + phase
        exists.append(tap.extent - 1 - values[tap])
        # Beyond the last window lies any value, and a weight of zero would not hide a NaN.
        is_read.append(exists[-1] + (place.extent - 1 - Index.of(place)) * stride)
    zero = formula.const(0, total.dtype)
    pixel = formula.where(is_read, formula.substitute(pixel, values), zero)
    term = formula.apply("mul", pixel, formula.substitute(weight, values))
    over = [merged, *(shorter.get(tap, tap) for tap in taps)]
    new = formula.reduce("add", over, formula.where(exists, term, zero))
    return stage.rewritten(lambda node: new if node is total else node)


def _sliding(pixels: list[Load], stage: Stage, tap: Axis) -> tuple[Axis, int] | None:
    """The axis along which `tap` is a strided window's, and the stride."""
    match [part for load in pixels for part in load.indices if tap in part.axes]:
        case [part] if part.stride(tap) == 1 and len(part.axes) == 2:
            (place,) = part.axes - {tap}
            stride = part.stride(place)
            if place in stage.axes and type(stride) is int and stride > 1:
                return place, stride
        case _:
            pass
    return None
