"""Rebuilds dataclasses from JSON data, checking each field against its annotation."""

import dataclasses
import functools
import types
import typing
from typing import Any, Literal, TypeVar, cast

Record = TypeVar("Record")


def from_json_data(record: type[Record], data: object) -> Record:
    """Ignores unknown keys and gives absent ones their defaults. Raises TypeError on a misfit."""
    if not isinstance(data, dict):
        raise TypeError(f"expected an object for {record.__name__}")
    given = cast(dict[str, Any], data)
    annotations = _annotations(record)
    return record(**{k: _convert(annotations[k], given[k]) for k in annotations if k in given})


@functools.cache
def _annotations(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def _convert(annotation: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple and isinstance(value, list):
        return tuple(_convert(arguments[0], item) for item in cast(list[Any], value))
    if origin is Literal and value in arguments:
        return value
    if origin in (types.UnionType, typing.Union):
        for alternative in arguments:
            try:
                return _convert(alternative, value)
            except TypeError:
                continue
    elif dataclasses.is_dataclass(annotation):
        return from_json_data(cast(type[Any], annotation), value)
    elif type(value) is annotation or (annotation is float and type(value) is int):
        return value
    raise TypeError(f"expected {getattr(annotation, '__name__', annotation)}, not {value!r:.40}")
