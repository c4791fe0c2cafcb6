"""The values of the option `math`. Free of xDSL, unlike the contract in dialects/numerics.py."""

from clmlc._common.spelling import respelled
from clmlc.errors import Error

MATH_MODES = ("default", "strict")


def math_named(name: str) -> str:
    if (math := respelled(name, MATH_MODES)) not in MATH_MODES:
        raise Error(f"unknown math {name!r}; choose {' or '.join(MATH_MODES)}")
    return math
