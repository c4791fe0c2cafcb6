"""Correctly rounded float32 quotients and square roots, from a device's inexact ones.

Each takes the device's answer for the operands' significands as a 24-bit integer, and corrects it
by the remainder. That is small, so 32-bit arithmetic that wraps around gives it exactly. No fused
multiply-add is needed, and no subnormal number. Zeros, subnormals, infinities and NaN, as operands
or as results, are left to the device.
"""

from xdsl.ir import SSAValue

from clmlc.dialects.opencl.builder import ValueBuilder
from clmlc.dialects.opencl.types import FLOAT32, INT32, lanes_of

_FRACTION_BITS = 23
_ONE = 1 << _FRACTION_BITS
_BIAS = 127
_SIGN = -(1 << 31)


class CorrectRounding:
    def __init__(self, builder: ValueBuilder, *operands: SSAValue) -> None:
        self._builder = builder
        self._operands = operands

    def quotient(self) -> SSAValue:
        apply = self._apply
        a, b = (self._builder.bitcast(each, FLOAT32, INT32) for each in self._operands)
        above, below = self._significand(a), self._significand(b)
        is_smaller = apply("select", apply("lt", above, below), 1, 0)
        above = apply("shl", above, is_smaller)
        scaled = apply("shl", above, _FRACTION_BITS)

        def remainder(digits: SSAValue) -> SSAValue:
            return apply("sub", scaled, apply("mul", digits, below))

        inverse = apply("div", 1.0, self._real(below))
        digits = self._nearest(apply("mul", self._real(above), float(_ONE)), inverse)
        digits = apply("add", digits, self._nearest(self._real(remainder(digits)), inverse))
        # A quotient is never halfway between two floats.
        digits = self._step(digits, apply("mul", remainder(digits), 2), below)

        exponents = self._exponent(a), self._exponent(b)
        exponent = apply("sub", apply("add", apply("sub", *exponents), _BIAS), is_smaller)
        sign = apply("and", apply("xor", a, b), _SIGN)
        result = self._float(apply("or", sign, self._joined(exponent, digits)))
        is_normal = self._are_normal(*exponents, exponent)
        return apply("select", is_normal, result, apply("div", *self._operands))

    def root(self) -> SSAValue:
        apply = self._apply
        bits = self._builder.bitcast(self._operands[0], FLOAT32, INT32)
        exponent = apply("shr", bits, _FRACTION_BITS)  # With the sign, so that it is not normal.
        doubled = apply("add", exponent, _BIAS)
        square = apply("shl", self._significand(bits), apply("and", doubled, 1))
        scaled = apply("shl", square, _FRACTION_BITS)

        def remainder(digits: SSAValue) -> SSAValue:
            return apply("sub", scaled, apply("mul", digits, digits))

        estimate = apply("sqrt", apply("mul", self._real(square), float(_ONE)))
        digits = self._builder.cast(estimate, INT32)
        slope = apply("div", 0.5, estimate)
        digits = apply("add", digits, self._nearest(self._real(remainder(digits)), slope))
        # Twice the remainder from digits^2 + 1/4, which is odd once rounded, and so never a tie.
        excess = apply("sub", apply("mul", remainder(digits), 2), 1)
        digits = self._step(digits, excess, apply("mul", digits, 2))

        result = self._float(self._joined(apply("shr", doubled, 1), digits))
        return apply("select", self._are_normal(exponent), result, apply("sqrt", *self._operands))

    def _step(self, digits: SSAValue, excess: SSAValue, limit: SSAValue) -> SSAValue:
        """One up if `excess` is over `limit`, and one down if it is under its negative."""
        apply = self._apply
        down = apply("select", apply("lt", excess, apply("neg", limit)), -1, 0)
        return apply("add", digits, apply("select", apply("lt", limit, excess), 1, down))

    def _nearest(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self._builder.cast(self._apply("round", self._apply("mul", a, b)), INT32)

    def _significand(self, bits: SSAValue) -> SSAValue:
        return self._apply("or", self._apply("and", bits, _ONE - 1), _ONE)

    def _exponent(self, bits: SSAValue) -> SSAValue:
        return self._apply("and", self._apply("shr", bits, _FRACTION_BITS), 255)

    def _joined(self, exponent: SSAValue, digits: SSAValue) -> SSAValue:
        """The leading digit adds one to the exponent."""
        high = self._apply("shl", self._apply("sub", exponent, 1), _FRACTION_BITS)
        return self._apply("add", high, digits)

    def _are_normal(self, *exponents: SSAValue) -> SSAValue:
        tests = [self._apply("eq", self._apply("clip", each, 1, 254), each) for each in exponents]
        while len(tests) > 1:
            tests.append(self._apply("and", tests.pop(), tests.pop()))
        return tests[0]

    def _real(self, integer: SSAValue) -> SSAValue:
        return self._builder.cast(integer, FLOAT32)

    def _float(self, bits: SSAValue) -> SSAValue:
        return self._builder.bitcast(bits, INT32, FLOAT32)

    def _apply(self, function: str, *operands: SSAValue | float) -> SSAValue:
        return self._builder.apply(function, *map(self._value, operands))

    def _value(self, value: SSAValue | float) -> SSAValue:
        if isinstance(value, SSAValue):
            return value
        dtype = INT32 if isinstance(value, int) else FLOAT32
        return self._builder.constant(value, dtype, lanes_of(self._operands[0]))
