"""From a seed to a graph."""

from collections.abc import Callable, Mapping

import numpy as np

from clmlc.tools.random_graphs import endings, layers, movement, pointwise, shapes
from clmlc.tools.random_graphs.case import Case
from clmlc.tools.random_graphs.draft import Draft, Shape, require
from clmlc.tools.random_graphs.variable_draft import VariableDraft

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
VARIABLE_RECIPES: Mapping[Recipe, float] = {
    **RECIPES,
    shapes.blocks: 10,
    shapes.divide_by_size: 1,
    shapes.fill: 2,
    shapes.merge_axes: 8,
    shapes.positions: 2,
    shapes.repeat: 2,
    shapes.resize_like: 5,
    shapes.slice_: 5,
    shapes.split: 2,
    shapes.windows: 4,
}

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


def variable_case(seed: int, *, max_steps: int = 6, half: bool = False) -> Case:
    """A graph with inputs of several sizes."""
    draft = VariableDraft(seed, half)
    steps = draft.random.randint(2, max_steps)
    while not draft.values:
        draft.attempt(_first_variable_input)
    recipes, weights = list(VARIABLE_RECIPES), list(VARIABLE_RECIPES.values())
    for recipe in draft.random.choices(recipes, weights, k=steps * _ATTEMPTS_PER_NODE):
        count = len(draft.values)
        draft.attempt(recipe)
        steps -= len(draft.values) > count
        if steps == 0:
            break
    return draft.finish()


def _first_variable_input(draft: VariableDraft) -> None:
    def some(chance: float, *sizes: int, step: int = 1) -> int:
        size = draft.one_of(*sizes)
        return draft.varying(size, step) if draft.chance(chance) else size

    batch, channels = some(0.5, 1, 2, 3, 5), draft.one_of(*layers.CHANNELS)
    shape: Shape
    dtype = np.dtype(np.float32)
    match draft.one_of("image", "image", "image", "tokens", "tokens", "any"):
        case "image":
            step, count = draft.one_of(1, 1, 1, 2), draft.one_of(2, 2, 2, 2, 2, 1, 3)
            sides = [some(0.8, *_SIDES[2:], 37, 110, step=step) for _ in range(count)]
            shape = (batch, channels, *sides)
        case "tokens":
            length = some(0.9, 5, 9, 19, 33, 70, 130, 300, 5000)
            shape = (batch, length, some(0.1, channels))[draft.one_of(0, 1) :]
        case _:
            shape = tuple(some(0.6, 2, 3, 5, 9, 20) for _ in range(draft.random.randint(1, 4)))
            dtype = np.dtype(draft.one_of("float32", "float16", "int32", "int64", "uint8", "int8"))
    require(any(type(size) is not int for size in shape))
    x = draft.fresh(shape, lambda sizes: draft.data(sizes, dtype, draft.with_specials), False)
    draft.values.append(x)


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
