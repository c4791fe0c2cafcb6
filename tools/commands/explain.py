"""Says where each ONNX node runs and where its result lives, and why."""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from clmlc._compiling.options import options_for
from clmlc._compiling.sources import load_compiled, open_ir, open_onnx
from clmlc.lowering.onnx.errors import ValuesNeeded
from clmlc.runtime.artifact.contents import Argument
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.devices.targets import target_for
from clmlc.tools import options, size_report
from clmlc.tools.console import emit, progress
from clmlc.tools.explanation import Explanation, explain
from clmlc.tools.feeds import completed_shapes, given_feeds
from clmlc.tools.remote.connections import remote_facts
from clmlc.tools.shapes import Shape, shape_text
from clmlc.tools.tables import format_table, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, "an .onnx file")
    options.add_compile_options(parser)
    options.add_input_files(parser, "for their shapes, and the values that decide a shape")
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    explanation = _explain(arguments)
    as_json = arguments.format == "json"
    text = json.dumps(asdict(explanation), indent=2) if as_json else _as_text(explanation)
    emit(f"{text}\n", arguments.output)


def _explain(arguments: argparse.Namespace) -> Explanation:
    model = arguments.model
    keywords = options.compile_keywords(arguments) | {"precision": arguments.precision or "fp32"}
    remote = remote_facts(arguments.device)
    keywords["device"] = remote or arguments.device
    if load_compiled(model) is not None or open_ir(model) is not None:
        return explain(model, shapes=dict(arguments.shape), **keywords)
    inputs = open_onnx(model).signature.inputs
    shapes = options.shapes_of(arguments, inputs)
    feeds = given_feeds(inputs, arguments) or {}
    given = {name: x.shape for name, x in feeds.items() if hasattr(x, "shape")} | shapes
    shapes = _with_smallest_shapes(inputs, given)
    explanation, values = _with_needed_values(model, shapes, feeds, keywords)
    if explanation.sizes or completed_shapes(inputs, given, 2) == completed_shapes(inputs, given):
        return explanation
    compiling = options_for(
        arguments.target,
        lambda: target_for(remote or select_device(arguments.device)),
        keywords["precision"],
        clml_version=arguments.clml_version,
    )
    return replace(explanation, sizes=(size_report.of_open_sizes(model, given, values, compiling),))


def _with_needed_values(
    model: Path, shapes: Mapping[str, Shape], feeds: Mapping[str, Any], keywords: Mapping[str, Any]
) -> tuple[Explanation, dict[str, Any]]:
    values: dict[str, Any] = {}
    while True:
        try:
            return explain(model, shapes=shapes, values=values, **keywords), values
        except ValuesNeeded as needed:
            found = {name: feeds[name] for name in needed.names if name in feeds}
            if found.keys() <= values.keys():
                raise
            values |= found


def _with_smallest_shapes(
    inputs: Sequence[Argument], given: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Adds the inputs with variable dimensions, at 1 where nothing else gives their size."""
    shapes, completed = dict(given), completed_shapes(inputs, given)
    for argument in inputs:
        name, shape = argument.name, completed.get(argument.name)
        if shape and shape != argument.shape and name not in given and not argument.has_default:
            progress(printable(f"no --shape, so using {name}={shape_text(shape)}"))
            shapes[name] = shape
    return shapes


def _as_text(explanation: Explanation) -> str:
    general = explanation.general_reasons

    def particular(reason: str) -> str:
        return "; ".join(part for part in reason.split("; ") if part not in general)

    nodes = format_table(
        ("node", "op", "backend", "scope", "reason"),
        [(n.name, n.op, n.backend, n.scope, particular(n.reason)) for n in explanation.nodes],
    )
    regions = format_table(
        ("region", "backend", "nodes", "steps", "least version"),
        [
            (r.name, r.backend, str(r.nodes), str(r.steps), str(r.min_version or ""))
            for r in explanation.regions
        ],
        right=("nodes", "steps", "least version"),
    )
    clml = f"CLML version {explanation.clml_version}" if explanation.clml_version else "CLML off"
    summary = [
        f"target:  {printable(explanation.target)}, {explanation.precision}, {clml}",
        *_totals(explanation.totals),
        *(f"note:    {printable(reason)}" for reason in general),
    ]
    sizes = map(size_report.as_text, explanation.sizes)
    return "\n\n".join((nodes, regions, *sizes, "\n".join(summary)))


def _totals(totals: Mapping[str, Mapping[str, int]]) -> list[str]:
    copies, memory = totals["copies"], totals["memory"]
    activations = f"{_size(memory['buffer_bytes'])} of buffers"
    if memory["images"]:
        activations += f" and {_size(memory['image_bytes'])} in {memory['images']} images"
    if memory["images"] and memory["images_over_buffer_bytes"]:
        activations += f" (or {_size(memory['images_over_buffer_bytes'])} with images over buffers)"
    return [
        f"nodes:   {_counts(totals['nodes'])}",
        f"regions: {_counts(totals['regions'])}",
        f"copies:  {copies['between_scopes']} between scopes "
        f"({_size(copies['between_scopes_bytes'])}), {copies['between_regions']} into or out of "
        f"regions ({_size(copies['between_regions_bytes'])}), "
        f"{copies['precision_casts']} casts between precisions",
        f"memory:  {activations}, {_size(memory['constant_bytes'])} of constants",
    ]


def _counts(by_backend: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {backend}" for backend, count in by_backend.items()) or "none"


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**20:.1f} MiB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KiB"
