"""Judges a model that quantises its activations.

A last bit can move a code by a step, which moves more in the next layer, until no output agrees
with the reference's. So the reference computes each stored value from our own values before it.
Quantisers that lie in between are nudged, to show how much their boundaries can explain.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from clmlc.tools.checking import onnx_graph
from clmlc.tools.checking.divergence import Feeds, as_expected, stored_difference
from clmlc.tools.checking.quantised_graph import nudged, with_unsigned_weights
from clmlc.tools.difference import Difference, difference

Run = Callable[[ModelProto, Feeds], Sequence[Any]]
"""Gives the reference's outputs for a model."""

_MARGIN = 2
"""An error may be this many times the nudges' effect, both at its largest and on average."""


def local_differences(
    model: ModelProto, feeds: Feeds, stored: Feeds, run: Run, tolerance: float | None
) -> dict[str, Difference]:
    """For each of the `stored` values that the model computes."""
    model = with_unsigned_weights(model)
    exposed = onnx_graph.with_outputs(model, stored)
    whole = dict(zip((x.name for x in exposed.graph.output), run(exposed, feeds), strict=True))
    found = {x: stored_difference(stored[x], whole[x], tolerance) for x in stored if x in whole}
    computed = {name for node in model.graph.node for name in node.output}
    given = _numbers({name: stored[name] for name in found if name in computed}, whole)
    if not given:
        return found
    cut, feeds = onnx_graph.cut_at(model, given), {**feeds, **given}
    results = (run(each, feeds) for each in (cut, nudged(cut, 1), nudged(cut, -1)))
    for name, expected, *moved in zip(given, *results, strict=True):
        found[name] = _judged(given[name], expected, moved, tolerance)
    return found


def _numbers(stored: Feeds, whole: Feeds) -> Mapping[str, NDArray[Any]]:
    """The values that can stand in for the reference's."""
    values = {name: as_expected(value, whole[name]) for name, value in stored.items()}
    return {
        name: value
        for name, value in values.items()
        if all(type(x) is np.ndarray and x.dtype.kind in "biuf" for x in (value, whole[name]))
        and (value.shape, value.dtype) == (whole[name].shape, whole[name].dtype)
    }


def _judged(
    actual: NDArray[Any],
    expected: NDArray[Any],
    moved: Sequence[NDArray[Any]],
    tolerance: float | None,
) -> Difference:
    plain = difference(actual, expected, tolerance)
    if plain.ok or any(each.shape != expected.shape for each in (actual, *moved)):
        return plain
    found, wanted = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(found) & np.isfinite(wanted)
    if not np.array_equal(found[~finite], wanted[~finite], equal_nan=True):
        return plain
    wanted = wanted[finite]
    errors = np.abs(found[finite] - wanted)
    effects = np.max([np.nan_to_num(np.abs(each[finite] - wanted)) for each in moved], axis=0)
    scale = float(np.abs(wanted).max()) or 1.0
    # Where the model runs in halves, their errors come on top.
    slack = (tolerance or 0) * scale if expected.dtype.kind == "f" or expected.itemsize == 1 else 0
    pairs = (errors.max(), effects.max()), (errors.mean(), effects.mean())
    verdicts = [
        Difference(float(error) / scale, (_MARGIN * float(effect) + slack) / scale)
        for error, effect in pairs
    ]
    return next((each for each in verdicts if not each.ok), verdicts[0])
