"""Errors located in the input text, and the `expected-error` comments that predict them."""

import re
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

from clmlc._ir.verification import InvalidIRError

_EXPECTATION = re.compile(r"//\s*expected-error\s*(?:@(below|above|[+-]\d+))?\s*\{\{(.*)\}\}")
_WORD_OFFSETS = {"below": "+1", "above": "-1", None: "0"}


class LocatingParser(Parser):
    """Records in `positions` where each op starts."""

    def __init__(
        self, context: Context, text: str, name: str, positions: dict[Operation, int]
    ) -> None:
        super().__init__(context, text, name)
        self.positions = positions

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            op = super().parse_operation()
        except VerifyException as error:
            # Attributes verify as they are built, before there is an op to blame.
            self.raise_error(str(error), start)
        self.positions[op] = start
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError as error:
            # xDSL points at the token after the name, which can be on a later line.
            self.raise_error(error.msg, self.lexer.input.content.rfind(name, 0, self.pos))


@dataclass(frozen=True)
class Diagnostic:
    """An error in `text`, at a character position if that is known."""

    name: str
    text: str
    position: int | None
    message: str

    @staticmethod
    def of(error: Exception, name: str, text: str, positions: dict[Operation, int]) -> "Diagnostic":
        if isinstance(error, ParseError):
            return Diagnostic(name, text, error.span.start, error.msg)
        position = positions.get(error.op) if isinstance(error, InvalidIRError) else None
        return Diagnostic(name, text, position, str(error))

    @property
    def line(self) -> int | None:
        return None if self.position is None else self.text.count("\n", 0, self.position) + 1

    def __str__(self) -> str:
        if self.position is None:
            return f"{self.name}: error: {self.message}"
        start = self.text.rfind("\n", 0, self.position) + 1
        source = self.text[start:].partition("\n")[0]
        column = self.position - start
        heading = f"{self.name}:{self.line}:{column + 1}: error: {self.message}"
        return f"{heading}\n{source}\n{' ' * column}^"


@dataclass(frozen=True)
class Expectation:
    """A comment such as `// expected-error @+1 {{part of the message}}`."""

    line: int
    fragment: str

    def is_met_by(self, diagnostic: Diagnostic | None) -> bool:
        return (
            diagnostic is not None
            and self.fragment in diagnostic.message
            and diagnostic.line in (None, self.line)
        )


def expectations_in(text: str) -> list[Expectation]:
    return [
        Expectation(number + int(_WORD_OFFSETS.get(match[1], match[1])), match[2])
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _EXPECTATION.search(line))
    ]
