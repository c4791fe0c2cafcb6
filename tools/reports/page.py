"""A profile as one HTML page that needs no network."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from string import Template
from typing import Any

from clmlc.runtime.profiling.profile import Profile, Row
from clmlc.tools.peak import Peak


def as_html(profile: Profile, title: str, peak: Peak | None) -> str:
    """Without `peak`, the roofs are the best rates in the profile, and are labelled so."""
    steps, step_of_row = _steps(profile.rows)
    sources = {(row.program, row.name) for row in profile.rows if row.kind == "kernel"}
    data = {
        "title": title,
        "device": profile.device,
        "target": profile.target,
        "precision": profile.precision,
        "wall_ns": profile.wall_ns,
        "peak": peak and asdict(peak),
        "steps": steps,
        "intervals": [
            {"start_ns": row.start_ns, "duration_ns": row.duration_ns, "step": step}
            for row, step in zip(profile.rows, step_of_row, strict=True)
        ],
        "sources": {
            f"{program} {name}": kernel_source(profile.programs[program], name)
            for program, name in sorted(sources)
            if 0 <= program < len(profile.programs)
        },
    }
    assets = files("clmlc.tools.reports")
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "page.css").read_text("utf-8"),
        script=(assets / "page.js").read_text("utf-8"),
        # Without "<", nothing in the data can end its element.
        data=json.dumps(data).replace("<", "\\u003c"),
    )


def kernel_source(program: str, name: str) -> str:
    """The definition of one kernel, or all of `program` if it cannot be told apart."""
    match = re.search(
        rf"\bvoid {re.escape(name)}(?:_body)?\(.*?^\}}$", program, re.MULTILINE | re.DOTALL
    )
    if match is None:
        return program
    qualifiers = program[: match.start()].rpartition("\n\n")[2]
    return qualifiers + match[0]


def _steps(rows: Sequence[Row]) -> tuple[list[dict[str, Any]], list[int]]:
    """The nodes of the dataflow graph, and the node of each row. A loop's rounds share nodes."""
    steps: list[dict[str, Any]] = []
    numbers: dict[object, int] = {}
    last_writer: dict[int, int] = {}
    step_of_row: list[int] = []
    for row in rows:
        number = numbers.setdefault((row.name, row.nodes, row.reads, row.writes), len(steps))
        if number == len(steps):
            sources = {last_writer[tensor] for tensor in row.reads if tensor in last_writer}
            totals = {"duration_ns": 0, "flops": 0, "bytes": 0}
            steps.append(asdict(row) | totals | {"sources": sorted(sources)})
        for total in ("duration_ns", "flops", "bytes"):
            steps[number][total] += getattr(row, total)
        last_writer.update(dict.fromkeys(row.writes, number))
        step_of_row.append(number)
    return steps, step_of_row
