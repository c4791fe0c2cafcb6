"""What happens when code asks something about a size that its range does not settle.

While a model is imported, a tracer answers from the sizes at hand and keeps the answer as a guard.
At any other time the question raises, so that no pass can rest on an answer that may be wrong.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from clmlc.errors import Error


class Undecided(Error):
    """The compiler needs to know something about a variable size."""

    def __init__(self, question: str) -> None:
        super().__init__(
            f"the compiler needs to know {question}, which varies; give fixed sizes instead"
        )


class Tracer(Protocol):
    """Each argument is a `Size`."""

    def decide(self, difference: int) -> bool:
        """Whether it is at least 0, which then has to stay so."""
        ...

    def require(self, difference: int, equal: bool) -> bool:
        """Whether it is at least 0, or is 0, without which the model cannot run."""
        ...

    def fix(self, size: int) -> int:
        """Its value, which is then the only one."""
        ...

    def peek(self, size: int) -> int:
        """Its value, for choosing between ways that each guard themselves."""
        ...


_TRACER = ContextVar[Tracer | None]("tracer", default=None)


def current_tracer() -> Tracer | None:
    return _TRACER.get()


@contextmanager
def tracing(tracer: Tracer | None) -> Generator[None]:
    token = _TRACER.set(tracer)
    try:
        yield
    finally:
        _TRACER.reset(token)
