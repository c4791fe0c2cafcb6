"""Opens the session that a command's options describe."""

import argparse
from typing import Any

from clmlc.session import InferenceSession
from clmlc.tools import options


class _FixedSession(InferenceSession):
    """A command has one set of inputs, and so wants the kernels for just their sizes."""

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
    return _FixedSession(**keywords)
