"""The option --shape, in the forms that people type and that other tools print."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from clmlc._common.extents import SHAPE_PATTERN, Extent, extent_text, extents_of
from clmlc._common.ties import Tie, shape_texts
from clmlc.errors import Error

Shape = tuple[Extent, ...]

_UNNAMED = ""
_NAMED_SHAPE = re.compile(rf"(.+?)\s*=\s*({SHAPE_PATTERN})\s*(?:[,;]\s*|\Z)", re.DOTALL)


class Input(Protocol):
    """What a session, ours or ONNX Runtime's, says about one input."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> Sequence[int | str | None] | None: ...


def parse_shapes(text: str) -> list[tuple[str, Shape]]:
    """Reads `a=1x128,b=[2, 3],c=1..4x3`, or one shape without a name."""
    if text.strip() and re.fullmatch(SHAPE_PATTERN, text.strip()):
        return [(_UNNAMED, _shape(text))]
    matches = list(_NAMED_SHAPE.finditer(text))
    if not text or "".join(match[0] for match in matches) != text:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form input_ids=1x128, or ids=1..3x1..100"
        )
    return [(match[1], _shape(match[2])) for match in matches]


def _shape(text: str) -> Shape:
    try:
        return extents_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def has_unnamed(shapes: Iterable[tuple[str, Shape]]) -> bool:
    return any(name == _UNNAMED for name, _ in shapes)


def with_names(
    shapes: Iterable[tuple[str, Shape]], inputs: Sequence[Input]
) -> list[tuple[str, Shape]]:
    """A shape without a name is for the only input, or the only one with variable dimensions."""
    return [(name or _only_input(inputs, shape), shape) for name, shape in shapes]


def _only_input(inputs: Sequence[Input], shape: Shape) -> str:
    required = [each for each in inputs if not getattr(each, "has_default", False)]
    variable = [
        each
        for each in required
        if each.shape is None or not all(isinstance(size, int) for size in each.shape)
    ]
    names = [each.name for each in variable or required]
    if len(names) != 1:
        text = shape_text(shape)
        choices = f", where NAME is one of {', '.join(map(repr, names))}" if names else ""
        raise Error(f"say which input has the shape {text}: --shape NAME={text}{choices}")
    return names[0]


def shape_text(shape: Iterable[object]) -> str:
    return "x".join(map(extent_text, shape)) or "scalar"


def shapes_text(shapes: Mapping[str, Shape], ties: Iterable[Tie] = ()) -> str:
    return " ".join(shape_texts(ties, shapes, lambda name, shape: f"{name}={shape_text(shape)}"))
