"""Opens the session that a command's options describe."""

import argparse
from typing import Any

from clmlc._common.extents import has_range
from clmlc._compiling.sources import Model, load_compiled, open_ir, open_onnx
from clmlc.session import InferenceSession
from clmlc.tools import options
from clmlc.tools.shapes import Shape


class _FixedSession(InferenceSession):
    """A command has one set of inputs, and so wants the kernels for just their sizes, unless
    --shape gives ranges."""

    _may_vary = False


def add_session_options(
    parser: argparse.ArgumentParser, model: str = "an .onnx, .clmlc or .mlir file"
) -> None:
    """The model, how it is compiled, where it runs, and on what inputs."""
    options.add_model(parser, model)
    options.add_compile_options(parser)
    options.add_inputs(parser)


def open_session(arguments: argparse.Namespace, **overrides: Any) -> InferenceSession:
    keywords = {"model": arguments.model} | options.compile_keywords(arguments) | overrides
    if has_range(shape for _, shape in arguments.shape):
        keywords["shapes"] = _ranges(arguments, keywords["model"])
    return _FixedSession(**keywords)


def _ranges(arguments: argparse.Namespace, model: Model) -> dict[str, Shape] | None:
    """For an ONNX model. Anything else has its ranges already."""
    if load_compiled(model) is not None or open_ir(model) is not None:
        return None
    return options.shapes_of(arguments, open_onnx(model).signature.inputs)
