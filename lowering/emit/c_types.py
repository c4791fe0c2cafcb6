"""How OpenCL C spells types, literals and conversions.

A boolean scalar is a `bool`. A boolean vector is a mask: an `int` vector of 0 and -1.
Every function here takes and gives expressions that are safe under a cast or a unary operator.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from clmlc.dialects.opencl.types import BOOL, FLOAT16, FLOAT32, INT32, UINT16
from clmlc.dialects.opencl.values import Number, float_text
from clmlc.dialects.tensors import BFLOAT16, DType

_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOAT_NAMES = {2: "half", 4: "float", 8: "double"}
_LITERAL_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}


@dataclass(frozen=True)
class CType:
    """A scalar or vector type."""

    dtype: DType
    lanes: int
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def of(self, dtype: DType | str) -> "CType":
        """The type with as many lanes of `dtype`."""
        return c_type(np.dtype(dtype), self.lanes)

    @property
    def signed(self) -> "CType":
        """The signed integer of this width, which is what comparing two vectors gives."""
        return self.of(INT32 if self.dtype == BOOL else f"int{self.bits}")

    @property
    def unsigned(self) -> "CType":
        return self.of(f"uint{self.bits}")


@cache
def c_type(dtype: DType, lanes: int = 1) -> CType:
    if dtype == BOOL:
        scalar = "bool" if lanes == 1 else "int"
    elif dtype.kind == "f":
        scalar = _FLOAT_NAMES[dtype.itemsize]
    else:
        scalar = ("u" if dtype.kind == "u" else "") + _INTEGER_NAMES[dtype.itemsize]
    return CType(dtype, lanes, scalar if lanes == 1 else f"{scalar}{lanes}")


def stored_type(dtype: DType, lanes: int = 1) -> CType:
    """The type that holds `dtype` in memory."""
    return c_type({BOOL: np.dtype(np.uint8), BFLOAT16: UINT16}.get(dtype, dtype), lanes)


def literal(number: Number, type_: CType) -> str:
    if type_.dtype == BOOL:
        return str(bool(number)).lower() if type_.lanes == 1 else f"({type_})({-int(number)})"
    scalar = c_type(type_.dtype)
    text = (
        _float_literal(number, scalar)
        if scalar.dtype.kind == "f"
        else _integer_literal(int(number), scalar)
    )
    return text if type_.lanes == 1 else f"({type_})({text})"


def _float_literal(number: float, scalar: CType) -> str:
    if math.isfinite(number):
        return float_text(number, scalar.dtype) + ("f" if scalar.dtype == FLOAT32 else "")
    text = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return text if scalar.dtype == FLOAT32 else f"(double){text}"


def _integer_literal(number: int, scalar: CType) -> str:
    if scalar.name not in _LITERAL_SUFFIXES:
        return f"({scalar}){number}"
    if number == -(2 ** (scalar.bits - 1)):
        return f"{scalar.name.upper()}_MIN"
    return f"{number}{_LITERAL_SUFFIXES[scalar.name]}"


def convert(value: str, source: CType, result: CType) -> str:
    """C's conversion, lane by lane."""
    if source.name == result.name:
        return value
    return f"({result}){value}" if result.lanes == 1 else f"convert_{result}({value})"


def reinterpret(value: str, source: CType, result: CType) -> str:
    return value if source.name == result.name else f"as_{result}({value})"


def to_mask(comparison: str, compared: CType) -> str:
    """The boolean for a comparison of two values of the type `compared`."""
    if compared.lanes == 1 or compared.signed.bits == 32:
        return f"({comparison})"
    return convert(comparison, compared.signed, compared.of(BOOL))


def cast(value: str, source: CType, result: CType) -> str:
    """What `opencl.cast` means. `value` may be evaluated several times."""
    if source.dtype == result.dtype:
        return value
    if result.dtype == BOOL:
        return to_mask(f"{value} != {literal(0, source)}", source)
    if source.dtype == BOOL:
        return convert(value if source.lanes == 1 else f"(-{value})", source, result)
    if source.dtype.kind == "f" and result.dtype.kind != "f":
        return _float_to_integer(value, source, result)
    return convert(value, source, result)


def _float_to_integer(value: str, source: CType, result: CType) -> str:
    """C leaves values out of range undefined, so they are replaced before the conversion."""
    wide = result.of("int32" if result.bits < 32 or result.dtype == INT32 else "int64")
    limit = 2.0 ** (wide.bits - 1)
    low, high = literal(-limit, source), literal(limit, source)
    in_range = f"({value} > {low} && {value} < {high} ? {value} : {low})"
    text = convert(convert(in_range, source, wide), wide, result)
    if result.dtype != np.uint64:
        return text
    is_large = f"({value} >= {high} && {value} < {literal(2 * limit, source)})"
    large = convert(f"({is_large} ? {value} : {high})", source, result)
    if source.lanes > 1:
        is_large = convert(is_large, source.signed, wide)
    return f"({is_large} ? {large} : {text})"


def decode_bfloat16(bits: str, lanes: int) -> str:
    floats = c_type(FLOAT32, lanes)
    return f"as_{floats}({convert(bits, floats.of(UINT16), floats.unsigned)} << 16)"


def encode_bfloat16(value: str, lanes: int) -> str:
    """Rounds to nearest, ties to even. `value` is evaluated several times."""
    words = c_type(FLOAT32, lanes).unsigned
    bits = f"as_{words}({value})"
    rounded = f"({bits} + 0x7fffu + (({bits} >> 16) & 1u)) >> 16"
    quiet_nan = literal(0x7FC0, words)
    return convert(f"({value} == {value} ? {rounded} : {quiet_nan})", words, words.of(UINT16))


def half_function(action: str, lanes: int) -> str:
    """The built-in that can `load` or `store` halves without cl_khr_fp16."""
    return f"v{action}_{c_type(FLOAT16, lanes).name}{'_rte' if action == 'store' else ''}"
