"""Makes sure that no node runs on the host unannounced."""

import warnings
from collections import defaultdict
from collections.abc import Iterator

from clmlc.errors import Error, HostFallbackWarning
from clmlc.passes.device.host_payload import BACKEND, FOLLOWS_DATA, HostNode, decode
from clmlc.runtime.plan import Call, Plan

_DRIVEN_FROM_THE_HOST = ("If", "Loop", "Scan")
"""Their bodies run on the device, so they are no fallback."""
_NODES_IN_A_WARNING = 5
_NODES_IN_AN_ERROR = 20
"""Both for each reason."""


def report_host_nodes(plan: Plan, host_fallback: bool) -> None:
    """Warns of the nodes that fall back to the host, or refuses them."""
    by_reason: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for label, reason in _fallbacks(plan):
        by_reason[reason][label] = None
    # Without fallback, what merely follows a loop of unknown length is compiled at run time.
    if not by_reason or (not host_fallback and by_reason.keys() == {FOLLOWS_DATA}):
        return
    most = _NODES_IN_A_WARNING if host_fallback else _NODES_IN_AN_ERROR
    lines = ""
    for reason, names in by_reason.items():
        more = f" and {len(names) - most} more" if len(names) > most else ""
        lines += f"\n  {', '.join(list(names)[:most])}{more}: {reason}"
    if not host_fallback:
        raise Error(f"these nodes can only run on the host, but host_fallback is off:{lines}")
    message = f"these nodes run on the host, not in OpenCL kernels:{lines}"
    warnings.warn(message, HostFallbackWarning, stacklevel=2)


def _fallbacks(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each node, as messages name it, and its reason."""
    for step in plan.steps:
        if isinstance(step, Call) and step.backend == BACKEND:
            for entry in decode(step.payload).entries:
                node = entry.operation
                if isinstance(node, HostNode) and node.op_type not in _DRIVEN_FROM_THE_HOST:
                    for name in entry.nodes or [node.op_type]:
                        yield f"{name!r} ({node.op_type})", node.reason
                elif entry.unpinned_reason:
                    for name in entry.nodes or ["an unnamed op"]:
                        yield repr(name), entry.unpinned_reason
            for body in step.bodies:
                yield from _fallbacks(body)
