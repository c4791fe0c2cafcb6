"""The shared scalar functions as OpenCL C expressions, with no undefined behaviour."""

import math
from collections.abc import Sequence

from clmlc.dialects.opencl.types import BOOL
from clmlc.dialects.opencl.values import Number
from clmlc.lowering.emit.c_types import CType, convert, literal, reinterpret, to_mask

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_BUILT_IN_NAMES = {"abs": "fabs", "rem": "fmod", "round": "rint"}


def expression(
    function: str, type_: CType, operands: Sequence[str], constants: Sequence[Number | None]
) -> str:
    """`function` of operands of `type_`, which may be evaluated several times.

    `constants` has the value of each operand that is known. `select` has a function of its own,
    and `clip` is two bounds in the `clip_order`.
    """
    a, b = operands[0], operands[-1]
    if function in _COMPARISONS:
        text = f"{a} {_COMPARISONS[function]} {b}"
        return text if type_.lanes == 1 or type_.bits == 32 else to_mask(text, type_)
    if function in _BITWISE:
        return f"{a} {_BITWISE[function]} {b}"
    if function == "not":
        return f"!{a}" if type_.dtype == BOOL else f"~{a}"
    if function == "relu":
        return _bound("max", type_, (a, literal(0, type_)), (None, 0))
    if function in ("max", "min"):
        return _bound(function, type_, operands, constants)
    if type_.dtype.kind == "f":
        return _float_expression(function, type_, operands)
    return _integer_expression(function, type_, a, b, constants[-1])


def select(condition: str, condition_type: CType, a: str, b: str, type_: CType) -> str:
    if condition_type.lanes > 1:
        condition = convert(condition, condition_type, type_.signed)
    return f"{condition} ? {a} : {b}"


def clip_order(low: Number | None, high: Number | None) -> list[tuple[str, int]]:
    """The two functions that make up a clip, each with the position of its bound.

    Where the order does not matter `min` goes first: LLVM 14 needs two instructions for each bound
    if a maximum with zero does.
    """
    steps = [("max", 1), ("min", 2)]
    return steps[::-1] if low is not None and high is not None and low <= high else steps


def _bound(
    function: str, type_: CType, operands: Sequence[str], constants: Sequence[Number | None]
) -> str:
    """`a < b ? b : a` is one instruction, and keeps a NaN in `a`. One in `b` costs two more."""
    a, b = operands
    never_nan = [
        type_.dtype.kind != "f" or (number is not None and not math.isnan(number))
        for number in constants
    ]
    if never_nan[0] and not never_nan[1]:
        a, b = b, a
    text = f"{a} {'<' if function == 'max' else '>'} {b} ? {b} : {a}"
    if any(never_nan):
        return text
    if type_.lanes == 1:
        return f"{b} != {b} ? {b} : ({text})"
    return f"as_{type_}(as_{type_.signed}({text}) | ({b} != {b}))"  # All ones is a NaN.


def _float_expression(function: str, type_: CType, operands: Sequence[str]) -> str:
    if function == "neg":
        return f"-{operands[0]}"
    if function == "sigmoid":
        one = literal(1, type_)
        return f"{one} / ({one} + exp(-{operands[0]}))"
    if function in ARITHMETIC and function != "rem":
        return f" {ARITHMETIC[function]} ".join(operands)
    return _built_in(_BUILT_IN_NAMES.get(function, function), type_, operands)


def _built_in(name: str, type_: CType, operands: Sequence[str]) -> str:
    """Some of PoCL 3.0's vector functions are wrong where its scalar ones are right.

    They are fmod for large quotients, pow of doubles near overflow, and the trigonometric
    functions of a tiny lane beside a large one.
    """
    call = f"{name}({', '.join(operands)})"
    is_trigonometric = name in ("sin", "cos", "tan")
    is_unsafe = is_trigonometric or name == "fmod" or (name == "pow" and type_.bits == 64)
    if type_.lanes == 1 or not is_unsafe:
        return call
    vectors = [text if text.isidentifier() else f"({text})" for text in operands]
    lanes = (", ".join(f"{vector}.s{lane:x}" for vector in vectors) for lane in range(type_.lanes))
    by_lane = f"({type_})({', '.join(f'{name}({arguments})' for arguments in lanes)})"
    if is_trigonometric:
        return f"all(fabs({operands[0]}) < {literal(100, type_)}) ? {call} : {by_lane}"
    return by_lane


def _integer_expression(function: str, type_: CType, a: str, b: str, known_b: Number | None) -> str:
    zero = literal(0, type_)
    if function == "neg":
        return _wrapping("-", type_, zero, a)
    if function == "abs":
        negated = _wrapping("-", type_, zero, a)
        return a if type_.dtype.kind == "u" else f"{a} < {zero} ? {negated} : {a}"
    if function in ("div", "rem"):
        return _divide(function, type_, a, b, known_b)
    if function in ("shl", "shr"):
        return _shift(function, type_, a, b, known_b)
    return _wrapping(ARITHMETIC[function], type_, a, b)


def _wrapping(operator: str, type_: CType, a: str, b: str) -> str:
    """Only unsigned arithmetic wraps around, and narrow scalars would be promoted to `int`."""
    if type_.lanes == 1 and type_.bits < 32:
        return f"({type_})((uint){a} {operator} (uint){b})"
    unsigned = type_.unsigned
    text = f"{reinterpret(a, type_, unsigned)} {operator} {reinterpret(b, type_, unsigned)}"
    return reinterpret(text, unsigned, type_)


def _divide(function: str, type_: CType, a: str, b: str, known_b: Number | None) -> str:
    """Every lane is divided, so a divisor that can trap is replaced by 1."""
    if known_b not in (None, 0, -1):
        return f"{a} {ARITHMETIC[function]} {b}"
    zero, one = literal(0, type_), literal(1, type_)
    can_trap, dividend = f"{b} == {zero}", a
    if type_.dtype.kind == "i":
        is_minus_one = f"{b} == {literal(-1, type_)}"
        can_trap = f"({can_trap}) | ({is_minus_one})"
        dividend = f"({is_minus_one} ? {_wrapping('-', type_, zero, a)} : {a})"
    divisor = f"(({can_trap}) ? {one} : {b})"
    if function == "rem":
        return f"{a} % {divisor}"
    return f"{b} == {zero} ? {zero} : {dividend} / {divisor}"


def _shift(function: str, type_: CType, a: str, b: str, known_b: Number | None) -> str:
    """OpenCL takes the count modulo the width, where all bits should be shifted out."""
    text = _wrapping("<<", type_, a, b) if function == "shl" else f"{a} >> {b}"
    keeps_sign = function == "shr" and type_.dtype.kind == "i"
    emptied = f"{a} >> {literal(type_.bits - 1, type_)}" if keeps_sign else literal(0, type_)
    if known_b is not None:
        return text if 0 <= known_b < type_.bits else emptied
    count = reinterpret(b, type_, type_.unsigned)
    return f"{count} < {literal(type_.bits, type_.unsigned)} ? {text} : {emptied}"
