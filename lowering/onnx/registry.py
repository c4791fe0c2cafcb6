"""Tables of op definitions."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.tensor import Tensor

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition:
    lower: Callable[[Node], Any]
    """Gives the node's output, or a tuple of its outputs."""
    note: str = ""
    """What the operator table says about it."""
    attributes: Sequence[str] = ()
    """Those that it understands, if ONNX has no schema for the op. Otherwise, all in the schema."""
    only: Mapping[str, int | float | str] = field(default_factory=dict[str, int | float | str])
    """The attributes that it lacks, each with the default that leaves its feature off."""


class Operators:
    """Definitions by domain and op type."""

    def __init__(self, *tables: "Operators") -> None:
        self._definitions: dict[tuple[str, str], Definition] = {}
        for table in tables:
            self._definitions.update(table._definitions)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._definitions)

    def get(self, domain: str, op_type: str) -> Definition | None:
        return self._definitions.get((domain, op_type))

    def define_node(
        self, *op_types: str, domain: str = "", note: str = ""
    ) -> Callable[[FunctionT], FunctionT]:
        """Registers a function of the node alone."""

        def register(function: FunctionT) -> FunctionT:
            for op_type in op_types:
                self._definitions[domain, op_type] = Definition(function, note)
            return function

        return register

    def define(
        self,
        *op_types: str,
        domain: str = "",
        note: str = "",
        widen: bool = False,
        attributes: Sequence[str] = (),
        only: Mapping[str, int | float | str] | None = None,
    ) -> Callable[[FunctionT], FunctionT]:
        """Registers a function of the node and its inputs. An optional input may be None.

        With `widen`, it gets half and bfloat16 inputs as float32, and its float32 outputs are
        rounded to the dtype of the first input.
        """

        def register(function: FunctionT) -> FunctionT:
            lower = _spreading_inputs(function, widen)
            for op_type in op_types:
                self._definitions[domain, op_type] = Definition(lower, note, attributes, only or {})
            return function

        return register


def _spreading_inputs(function: Callable[..., Any], widen: bool) -> Callable[[Node], Any]:
    _, *parameters = inspect.signature(function).parameters.values()
    is_variadic = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    without_default = [each for each in parameters if each.default is each.empty]
    required = [type(None) not in get_args(each.annotation) for each in without_default]

    def lower(node: Node) -> Any:
        inputs: list[Tensor | None] = list(node.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        require(
            is_variadic or len(inputs) <= len(parameters),
            f"it has {len(inputs)} inputs, but takes at most {len(parameters)}",
        )
        inputs += [None] * (len(required) - len(inputs))
        for position, tensor in enumerate(inputs):
            is_required = required[position] if position < len(required) else is_variadic
            require(tensor is not None or not is_required, f"input {position} is required")
        first = inputs[0] if inputs else None
        if not widen or first is None:
            return function(node, *inputs)
        results = function(node, *(None if x is None else x.widen() for x in inputs))
        return tuple(
            y.cast(first.dtype) if y is not None and y.dtype == arithmetic_dtype(first.dtype) else y
            for y in outputs_of(results)
        )

    return lower


def outputs_of(results: Any) -> tuple[Any, ...]:
    """What a definition returned, as a tuple."""
    return results if isinstance(results, tuple) else (results,)  # pyright: ignore[reportUnknownVariableType]
