"""The contract for numerics: every inexact rewrite, and where it may be applied.

A sum may always be reordered. Whatever else changes a result is listed in `Inexact`, and the code
that does it asks `allows` first. docs/wrong-results.md states the same for users.
"""

from enum import Enum, IntEnum, auto

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from clmlc.errors import Error

MATH = "clmlc.math"
"""On a module that was compiled with math="strict"."""
NEED = "graph.needs"
"""On an op whose result reaches one that magnifies its last bit."""
_STRICT = StringAttr("strict")


class Need(IntEnum):
    """What later ops need of an op's result. Each includes those before it."""

    NOTHING = 0
    ROUNDED = 1
    """One number, the same for every reader."""
    EXACT = 2
    """The number that the model's own steps give."""


class Inexact(Enum):
    """The rewrites that change a result by more than the order of a sum."""

    CONTRACTION = auto()
    """The driver fuses a product with a sum of another op, and rounds once."""
    RECIPROCAL = auto()
    """A division becomes a product with the divisor's reciprocal."""
    FOLDING = auto()
    """A scale, a shift or a batch norm moves into the weights and bias before it."""
    COMMUTING = auto()
    """A 1x1 convolution changes places with an average or an interpolation of pixels."""
    WINOGRAD = auto()
    """A convolution mixes the pixels of a tile, so zeros and whole numbers do not stay so."""
    APPROXIMATION = auto()
    """exp, sigmoid, tanh and erf are our own. The first two flush subnormal results to zero."""
    DEVICE_DIVISION = auto()
    """A quotient or a square root is the device's, which OpenCL lets be 3 ulp off."""
    CHUNKED_SCAN = auto()
    """A running sum is not the previous one plus an element."""
    LOG_SUM = auto()
    """A spelled-out log-softmax goes through log1p, which is closer to the truth."""
    INTEGER_SUMS = auto()
    """A product of dequantised tensors is summed in integers, and scaled by one factor."""
    MASKING = auto()
    """What a causal mask hides is not computed, so a NaN or an infinity there is not seen."""
    HALF_SUMS = auto()
    """With the precision "fp16-compute", a product's terms are summed in short runs of halves."""
    LIBRARY = auto()
    """CLML computes the op, by a method that is not published."""


_RULED_OUT_BY = {
    Inexact.CONTRACTION: Need.ROUNDED,
    Inexact.INTEGER_SUMS: None,
    Inexact.MASKING: None,
    Inexact.LIBRARY: None,
}
"""Where it is not `Need.EXACT`. None leaves a rewrite on in all but strict math."""


def allows(op: Operation, rewrite: Inexact) -> bool:
    """Whether `rewrite` may change the result of `op`, which is in a module."""
    least = _RULED_OUT_BY.get(rewrite, Need.EXACT)
    return not is_strict(op) and (least is None or need_of(op) < least)


def is_strict(op: Operation) -> bool:
    while not isinstance(op, ModuleOp) and (parent := op.parent_op()) is not None:
        op = parent
    return op.attributes.get(MATH) == _STRICT


def set_strict(module: ModuleOp) -> None:
    module.attributes[MATH] = _STRICT


def need_of(op: Operation) -> Need:
    attribute = op.attributes.get(NEED)
    if attribute is None:
        return Need.NOTHING
    if not isinstance(attribute, StringAttr) or attribute.data not in ("rounded", "exact"):
        raise Error(f'{NEED} of {op.name} must be "rounded" or "exact", not {attribute}')
    return Need[attribute.data.upper()]


def add_need(op: Operation, need: Need) -> None:
    if need > need_of(op):
        op.attributes[NEED] = StringAttr(need.name.lower())
