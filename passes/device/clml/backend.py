"""CLML as a backend: it takes what verifies as a clml op of the target's version."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from xdsl.ir import Operation

from clmlc.dialects.clml import BACKEND_NAME, layers
from clmlc.dialects.graph import ElementwiseOp, PoolOp
from clmlc.dialects.numerics import Inexact, allows
from clmlc.dialects.primitives import IllFormed
from clmlc.passes.device.annotations import PINNED_BACKEND
from clmlc.passes.device.backend import Backend, Pattern
from clmlc.passes.device.clml.composites import COMPOSITES
from clmlc.passes.device.clml.open_questions import open_question
from clmlc.passes.device.clml.selection import Selection, select
from clmlc.target import Target

_LONGEST_COMPOSITE = 5
_NEW_IN_VERSION = {
    layers.CLIP_VERSION: "Clip",
    layers.EPSILON_VERSION: f"a batch-norm epsilon other than {layers.BUILT_IN_EPSILON}",
    layers.INT4_VERSION: "an int4 product",
}


def version_refusal(needed: int, target: Target) -> str | None:
    if needed <= target.clml_version:
        return None
    feature = _NEW_IN_VERSION.get(needed, "every op")
    return f"{feature} needs CLML version {needed}, and the target has {target.clml_version}"


def _refusal(
    choose: Callable[[Sequence[Operation]], Selection], ops: Sequence[Operation], target: Target
) -> str | None:
    try:
        selection = choose(ops)
        selection.check(ops[-1].results[0])
    except IllFormed as error:
        return str(error)
    if question := open_question(selection):
        return f"it is not known how CLML reads {question}"
    return version_refusal(selection.operator.min_version, target) or _numerics_refusal(ops)


def _numerics_refusal(ops: Sequence[Operation]) -> str | None:
    if any(PINNED_BACKEND in op.attributes for op in ops):
        return None
    if not allows(ops[-1], Inexact.LIBRARY):
        return "strict math needs to know how each op rounds"
    if not all(allows(op, Inexact.DEVICE_DIVISION) for op in ops if _divides(op)):
        return "a later op needs the correctly rounded quotient"
    return None


def _divides(op: Operation) -> bool:
    if isinstance(op, PoolOp):
        return op.kind == "average"
    return isinstance(op, ElementwiseOp) and op.function == "div"


def _possible_roots(op: Operation) -> Iterator[Operation]:
    """The op, and the few that follow it without a branch."""
    root: Operation | None = op
    for _ in range(_LONGEST_COMPOSITE):
        if root is None or not root.results:
            return
        yield root
        root = root.results[0].get_user_of_unique_use()


class ClmlBackend(Backend):
    name = BACKEND_NAME
    priority = 10
    patterns = tuple(
        Pattern(name, composite.match, partial(_refusal, composite.select))
        for name, composite in COMPOSITES.items()
    )

    def unavailable(self, target: Target) -> str | None:
        return None if target.clml_version else f"CLML is off for the target {target.name}"

    def refusal(self, op: Operation, target: Target) -> str | None:
        alone = _refusal(lambda ops: select(ops[0]), [op], target)
        # Why its composite was refused says more than that a part has no counterpart.
        for root, pattern in product(_possible_roots(op), self.patterns) if alone else ():
            members = pattern.match(root) or []
            if op in members and (whole := pattern.refusal(members, target)):
                return whole
        return alone
