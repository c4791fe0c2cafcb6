"""Recipes for elementwise operators. A recipe adds a node, or a few, to a draft."""

import numpy as np
from onnx import helper

from clmlc.tools.random_graphs.draft import Draft, Shape, Value, require


def _numeric(value: Value) -> bool:
    return value.dtype.kind != "b"


def _partner(draft: Draft, x: Value) -> Value:
    """An operand that broadcasts with `x`."""
    shape: Shape = x.shape
    if draft.chance(0.5):
        kept = shape[draft.random.randint(0, x.rank) :]
        shape = tuple(size if draft.chance(0.5) else 1 for size in kept)
    elif draft.chance(0.2):
        shape = tuple(draft.one_of(2, 3) if size == 1 else size for size in shape)
    return draft.operand(shape, x.dtype)


def _pair(draft: Draft, x: Value) -> tuple[Value, Value]:
    other = _partner(draft, x)
    return (x, other) if draft.chance(0.7) else (other, x)


def activation(draft: Draft) -> None:
    x = draft.pick(lambda value: value.is_float)
    match draft.random.randrange(5):
        case 0 | 1:
            draft.add(draft.one_of("Relu", "Relu", "Abs", "Neg"), x, rounds=False)
        case 2:
            bounds = (draft.one_of(0, -1, -np.inf), draft.one_of(6, 0.5, np.inf))
            require(not np.isnan(x.numbers).any())
            draft.add("Clip", x, *(draft.constant(each, x.dtype) for each in bounds), rounds=False)
        case 3:
            draft.add(draft.one_of("Sigmoid", "Tanh", "Erf", "Exp", "LeakyRelu", "Atan"), x)
        case _:
            require(x.finite)
            smooth = ("HardSigmoid", "HardSwish", "Elu", "Selu", "Softplus", "Softsign", "Mish")
            draft.add(draft.one_of(*smooth, "Gelu", "Sin", "Cos"), x)


def gated(draft: Draft) -> None:
    x = draft.pick(lambda value: value.is_float)
    if draft.chance(0.3):
        require(x.finite)
        draft.add("PRelu", x, draft.weights(x.shape[draft.random.randint(0, x.rank) :], x.dtype))
    else:
        draft.add("Mul", x, draft.add(draft.one_of("Sigmoid", "Tanh"), x))


def partial_function(draft: Draft) -> None:
    """Outside their domains, these are tried only on values that rounding cannot move."""
    x = draft.pick(lambda value: value.is_float)
    if not x.exact or not x.numbers.all() or draft.chance(0.5):
        x = draft.add("Add", draft.add("Abs", x, rounds=False), draft.constant(0.5, x.dtype))
    match draft.one_of("Sqrt", "Log", "Reciprocal", "Div", "Pow"):
        case "Div":
            draft.add("Div", _partner(draft, x), x)
        case "Pow":
            draft.add("Pow", x, draft.constant(draft.one_of(2, 3, -1, 1.5, 0), x.dtype))
        case op_type:
            draft.add(op_type, x)


def arithmetic(draft: Draft) -> None:
    a, b = _pair(draft, draft.pick(_numeric))
    op_type = draft.one_of("Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min")
    draft.add(op_type, a, b, rounds=op_type not in ("Max", "Min"))


def integer_division(draft: Draft) -> None:
    x = draft.pick(lambda value: value.dtype.kind in "iu")
    divisor = _partner(draft, x)
    require(divisor.numbers.all() and (x.numbers != np.iinfo(x.dtype).min).all())
    if draft.chance(0.4):
        draft.add("Div", x, divisor)
    else:
        draft.add("Mod", x, divisor, fmod=draft.one_of(0, 1))


def rounding(draft: Draft) -> None:
    x = draft.pick(lambda value: value.exact and _numeric(value) and value.finite)
    draft.add(draft.one_of("Floor", "Ceil", "Round", "Sign"), x, rounds=False)


def selection(draft: Draft) -> None:
    x = draft.pick(_numeric)
    tested = draft.pick(
        lambda each: each.exact and _numeric(each) and draft.has_type(each, x.shape, each.dtype)
    )
    if tested.is_float and draft.chance(0.2):
        condition = draft.add(draft.one_of("IsNaN", "IsInf"), tested)
    else:
        a, b = _pair(draft, tested)
        require(a.exact and b.exact)
        comparison = draft.one_of("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        condition = draft.add(comparison, a, b)
    if draft.chance(0.3):
        condition = draft.add(draft.one_of("And", "Or", "Xor"), *_pair(draft, condition))
    if draft.chance(0.2):
        condition = draft.add("Not", condition)
    if draft.chance(0.8):
        draft.add("Where", condition, *_pair(draft, x), rounds=False)


def cast(draft: Draft) -> None:
    x = draft.pick()
    names = ("float32", "float32", "float16", "int32", "int64", "int8", "uint8", "bool")
    dtype = np.dtype(draft.one_of(*names))
    if x.is_float and dtype.kind != "f":
        require(x.exact and x.finite)
        if dtype.kind != "b":  # ONNX leaves the conversion undefined out of range.
            limits, numbers = np.iinfo(dtype), x.numbers.astype(np.float64)
            require(((numbers >= limits.min) & (numbers <= limits.max)).all())
    rounds = dtype.kind == "f" and not np.array_equal(x.numbers, x.numbers.astype(np.float16))
    draft.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype), rounds=rounds)
