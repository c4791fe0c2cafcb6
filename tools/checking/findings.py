"""What a check found, as text or as JSON."""

import json
import math
import shlex
from dataclasses import dataclass, field
from typing import Any

from clmlc.tools.checking.divergence import Comparison, first_divergence
from clmlc.tools.difference import Difference
from clmlc.tools.tables import abridged, format_table, printable


@dataclass(frozen=True)
class PinAdvice:
    nodes: tuple[str, ...] = ()
    """With these in fp32 the outputs are correct, as a run has shown."""
    obstacle: str = ""
    """Why there are none."""


@dataclass
class Findings:
    subject: str
    reference: str
    outputs: dict[str, Difference]
    steps: list[Comparison] = field(default_factory=list[Comparison])
    narrowed: str | None = None
    """The node that diverges first when those of `first` are not fused."""
    advice: PinAdvice | None = None
    node_by_node: bool = False
    """Whether each step was compared with what the reference makes of the steps before it."""

    @property
    def ok(self) -> bool:
        return all(each.ok for each in self.outputs.values())

    @property
    def first(self) -> Comparison | None:
        """A tensor that differs matters only if an output does too."""
        return None if self.ok else first_divergence(self.steps)

    @property
    def node(self) -> str | None:
        """The one node to blame, if that is known."""
        nodes = self.first.nodes if self.first else ()
        return nodes[0] if len(nodes) == 1 else self.narrowed


def as_text(findings: Findings, every_step: bool) -> str:
    parts = [f"{findings.subject} against {findings.reference}"]
    if findings.node_by_node:
        parts[0] += f", node by node at {len(findings.steps)} values, since the model is quantised"
    if every_step:
        rows = [
            (each.value, *each.difference.cells, abridged(each.nodes)) for each in findings.steps
        ]
        parts += [format_table(("value", "result", "difference", "nodes"), rows), ""]
    rows = [(name, *each.cells) for name, each in findings.outputs.items()]
    parts.append(format_table(("output", "result", "difference"), rows))
    lines: list[str] = []
    if first := findings.first:
        nodes = ", ".join(first.nodes) or "none"
        fused = f"one of {nodes}, which are fused" if first.nodes else nodes
        lines += [
            "",
            f"first diverging node: {findings.node or fused}",
            f"  value  {first.value}: {first.difference}",
            f"  step   {first.step}"
            + (f", on {first.backend}, for {nodes}" if first.nodes else ""),
        ]
    if findings.advice and findings.advice.nodes:
        pins = (f"--pin {shlex.quote(f'{node}=fp32')}" for node in findings.advice.nodes)
        lines += ["", "the outputs are correct with these nodes in fp32:", f"  {' '.join(pins)}"]
    elif findings.advice:
        lines += ["", findings.advice.obstacle]
    return "\n".join([*parts, *map(printable, lines)])


def as_json(findings: Findings) -> str:
    def outcome(found: Difference) -> dict[str, Any]:
        error = found.error if math.isfinite(found.error) else None
        return {"ok": found.ok, "error": error, "description": str(found)}

    def step(each: Comparison) -> dict[str, Any]:
        place = {"value": each.value, "step": each.step, "backend": each.backend}
        return place | {"nodes": each.nodes} | outcome(each.difference)

    data = {
        "ok": findings.ok,
        "subject": findings.subject,
        "reference": findings.reference,
        "node_by_node": findings.node_by_node,
        "outputs": {name: outcome(each) for name, each in findings.outputs.items()},
        "first_divergence": findings.first and step(findings.first) | {"node": findings.node},
        "pins": findings.advice.nodes if findings.advice else [],
        "steps": [step(each) for each in findings.steps],
    }
    return json.dumps(data, indent=1)
