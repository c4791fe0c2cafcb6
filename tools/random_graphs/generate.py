"""From a seed to a graph."""

from collections.abc import Callable, Mapping

import numpy as np

from clmlc.tools.random_graphs import endings, layers, movement, pointwise
from clmlc.tools.random_graphs.case import Case
from clmlc.tools.random_graphs.draft import Draft, Shape

Recipe = Callable[[Draft], None]

RECIPES: Mapping[Recipe, float] = {
    pointwise.activation: 10,
    pointwise.arithmetic: 12,
    pointwise.cast: 2,
    pointwise.gated: 2,
    pointwise.integer_division: 3,
    pointwise.partial_function: 2,
    pointwise.rounding: 1,
    pointwise.selection: 3,
    movement.concat: 4,
    movement.gather: 2,
    movement.pad: 3,
    movement.rearrange: 3,
    movement.repeat: 1,
    movement.reshape: 4,
    movement.scatter: 0.5,
    movement.slice_: 3,
    movement.split: 2,
    movement.squeeze: 1,
    movement.transpose: 4,
    layers.attention: 1,
    layers.conv: 20,
    layers.conv_transpose: 3,
    layers.cumulative_sum: 0.5,
    layers.gemm: 4,
    layers.matmul: 6,
    layers.normalize: 5,
    layers.order: 2,
    layers.pool: 8,
    layers.reduce: 4,
    layers.resize: 2,
    layers.softmax: 2,
    layers.squeeze_excite: 1,
}
"""With how often each is tried."""

_ENDINGS = (endings.after_arithmetic, endings.after_arithmetic, endings.after_counting)
_ENDING_CHANCE = 0.5
_SIDES = (1, 2, 3, 5, 6, 7, 8, 9, 12, 13, 14, 16, 19, 28)
_ATTEMPTS_PER_NODE = 10


def random_case(
    seed: int, *, max_nodes: int = 14, half: bool = False, recipes: Mapping[Recipe, float] = RECIPES
) -> Case:
    """The same graph for the same arguments. `half` keeps it well conditioned in fp16."""
    draft = Draft(seed, half)
    size = draft.random.randint(min(3, max_nodes), max_nodes)
    while not draft.nodes:
        draft.attempt(_first_input)
        for recipe in draft.random.choices(
            list(recipes), list(recipes.values()), k=size * _ATTEMPTS_PER_NODE
        ):
            if len(draft.nodes) < size:
                draft.attempt(recipe)
    # Half storage rounds every step, so no result would be the only right one.
    if not half and draft.chance(_ENDING_CHANCE):
        draft.attempt(draft.one_of(*_ENDINGS))
    return draft.finish()


def _first_input(draft: Draft) -> None:
    batch, channels = draft.one_of(1, 1, 1, 2, 3), draft.one_of(*layers.CHANNELS)
    shape: Shape
    dtype = np.dtype(np.float32)
    match draft.one_of("image", "image", "image", "tokens", "any"):
        case "image":
            sides = (draft.one_of(*_SIDES) for _ in range(draft.one_of(2, 2, 2, 2, 2, 1, 3)))
            shape = (batch, channels, *sides)
        case "tokens":
            shape = (batch, draft.one_of(*_SIDES, 33, 70), channels)[draft.one_of(0, 1) :]
        case _:
            shape = tuple(draft.one_of(1, 2, 3, 4, 5, 9) for _ in range(draft.random.randint(0, 5)))
            if draft.chance(0.1):
                shape = (*shape, 0)
            dtype = np.dtype(draft.one_of("float32", "float16", "int32", "int64", "uint8", "int8"))
    draft.values.append(draft.input(draft.data(shape, dtype, draft.with_specials)))
