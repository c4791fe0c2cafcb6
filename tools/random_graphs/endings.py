"""Recipes that end a graph in an op that magnifies the last bit.

The steps before it have one right result each, since they round once or not at all. Those results
are put on the edge of the op, so that any inexact rewrite shows.
"""

import numpy as np
from onnx import TensorProto

from clmlc.tools.random_graphs.draft import Draft, Value, filled, require


def after_arithmetic(draft: Draft) -> None:
    x = _exact_operand(draft)
    for _ in range(draft.random.randint(1, 3)):
        number = draft.one_of(127.5, 1.3, 7, 1 / 255, draft.random.uniform(0.1, 30))
        other = draft.constant(np.full(x.shape[draft.one_of(-1, x.rank) :], number), np.float32)
        x = draft.add(draft.one_of("Mul", "Mul", "Div", "Div", "Add"), x, other, rounds=False)
        if draft.chance(0.3):
            x = draft.add("Transpose", x, rounds=False)
    _magnify(draft, x)


def after_counting(draft: Draft) -> None:
    """Sums of whole numbers are the same in any order."""
    channels, side = draft.one_of(1, 3, 16, 32), draft.one_of(5, 12, 16)
    mask = draft.input(draft.data((1, 1, side, side), bool).repeat(channels, 1).astype(np.float32))
    ones = draft.constant(np.ones((channels, channels, 3, 3)), np.float32)
    x = draft.add("Conv", mask, ones, pads=[draft.one_of(0, 1)] * 4, rounds=False)
    if draft.chance(0.5):
        x = draft.add("Div", x, draft.constant(draft.one_of(3, 7, 9), np.float32), rounds=False)
    _magnify(draft, x)


def _exact_operand(draft: Draft) -> Value:
    if draft.chance(0.3):
        return draft.input(draft.data((draft.one_of(3, 8), draft.one_of(7, 32)), np.float32))
    return draft.pick(lambda x: x.exact and x.dtype == np.float32 and x.finite and filled(x))


def _magnify(draft: Draft, x: Value) -> None:
    require(x.exact)
    same = draft.input(x.array) if draft.chance(0.5) else draft.constant(x.array, np.float32)
    match draft.random.randrange(5):
        case 0:
            draft.add(draft.one_of("Equal", "Less", "Greater"), x, same)
        case 1:
            zero = draft.add("Sub", x, same, rounds=False)
            draft.add(draft.one_of("Sign", "Floor", "Ceil", "Sqrt", "Log"), zero, rounds=False)
        case 2:
            gain = 9000 / max(float(np.abs(x.array).max()), 1e-3)
            angle = draft.add("Mul", x, draft.constant(gain, np.float32), rounds=False)
            draft.add(draft.one_of("Sin", "Cos"), angle)
        case 3:
            draft.add("Cast", x, to=TensorProto.INT32)
        case _:
            draft.add(draft.one_of("Floor", "Ceil", "Round"), x, rounds=False)
