"""Exports the project for compiled artifacts."""

from collections.abc import Sequence
from pathlib import Path

from clmlc.errors import Error
from clmlc.module import Module
from clmlc.runtime.native_clml import BACKEND, graph_text
from clmlc.runtime.plan import Call, Plan
from clmlc.tools.export.clml_source import Graph
from clmlc.tools.export.project_files import write_project


def export_artifacts(paths: Sequence[Path], folder: Path) -> int:
    """Returns the number of distinct CLML regions, all of which go into one library."""
    graphs: dict[bytes, Graph] = {}
    for path in paths:
        for variant in Module.load(path).variants:
            refuse_python(str(path), variant.plan)
            regions = (each for each in variant.plan.regions if each.backend == BACKEND)
            graphs |= {graph_text(region.graph): region.graph for region in regions}
    write_project(folder, list(graphs.values()))
    return len(graphs)


def refuse_python(model: str, plan: Plan) -> None:
    """Raises an error if the C runner cannot run `plan`."""
    calls = [step for step in plan.steps if isinstance(step, Call)]
    if calls:
        listing = "".join(
            f"\n  {call.backend}: {', '.join(map(repr, call.nodes)) or 'a region without nodes'}"
            for call in calls
        )
        raise Error(
            f"{model} has nodes that only Python can run; cut them out of the model, and compute "
            f"them in your application:{listing}"
        )
    ports = (*plan.inputs, *plan.outputs)
    if names := [repr(port.name) for port in ports if plan.tensors[port.tensor].storage == "host"]:
        raise Error(
            f"{model} keeps {', '.join(names)} on the host, and the C runner handles only numeric "
            "tensors; cut them out of the model"
        )
