"""Checks inputs against what a model declares, and takes them in the forms that users have."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from clmlc._common.extents import Extent, extent_text, extents_of
from clmlc._common.ties import Tie
from clmlc._compiling.options import Extents, Shapes
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Argument, Signature
from clmlc.runtime.dtypes import Array, element_dtype, is_device_array


class Feeds:
    """Turns what a caller passes into arrays of the declared dtypes, copying none that fit."""

    def __init__(self, signature: Signature, state: Container[str] = ()) -> None:
        self._signature, self._state = signature, state
        self._inputs = [(argument, element_dtype(argument.type)) for argument in signature.inputs]
        self._names = {argument.name for argument in signature.inputs}

    def check(self, given: object) -> tuple[dict[str, Any], Shapes]:
        if not isinstance(given, Mapping):
            raise Error(f"the inputs must be a dictionary by name; {_listing(self._signature)}")
        feed = cast(Mapping[str, Any], given)
        if not self._names.issuperset(feed):
            if held := next((name for name in feed if name in self._state), None):
                raise Error(
                    f"the input {held!r} is state, which the session supplies; leave it out, or "
                    f"set it with session.state[{held!r}] = value"
                )
            _require_known(self._signature, feed)
        values: dict[str, Any] = {}
        shapes: dict[str, tuple[int, ...] | None] = {}
        checked: set[object] = set()
        for argument, dtype in self._inputs:
            name = argument.name
            value = feed.get(name)
            if value is None and argument.has_default:
                continue
            if dtype is None:
                if name not in feed and not argument.type.startswith("optional"):
                    raise _missing(self._signature, feed)
                values[name], shapes[name] = _container(name, argument.type, value), None
                continue
            if value is None:
                raise _missing(self._signature, feed)
            values[name] = array = _tensor(name, dtype, value)
            if (pair := (array.shape, argument.shape)) not in checked:
                _require_shape(argument, array.shape)
                checked.add(pair)
            shapes[name] = None if dtype.kind == "O" else array.shape
        return values, shapes


def declared_shapes(
    signature: Signature, given: object, implied: Shapes | None = None, ties: Sequence[Tie] = ()
) -> Extents:
    """The shapes of all required inputs, from `given` or else from the model."""
    if not isinstance(given, Mapping):
        raise Error("shapes must be a dictionary such as {'input': (1, 3, 224, 224)}")
    stated = {**(implied or {}), **cast(Mapping[str, Any], given)}
    _require_known(signature, stated)
    shapes: dict[str, tuple[Extent, ...] | None] = {}
    named_sizes: dict[object, Extent] = {}
    for argument in signature.inputs:
        if argument.name in stated:
            shapes[argument.name] = sizes = _sizes(argument.name, stated[argument.name])
            _require_shape(argument, sizes)
            dimensions = zip(argument.shape or (), sizes, strict=False)
            named_sizes |= {name: size for name, size in dimensions if isinstance(name, str)}
    longest = max(
        (x[-1] for shape in shapes.values() for x in shape or () if isinstance(x, range)), default=0
    )
    growing = {tie.input: tie.axis for tie in ties if tie.axis is not None and longest}
    for argument in signature.inputs:
        if argument.has_default and argument.name not in shapes:
            continue
        if not _is_numeric(argument):
            shapes[argument.name] = None
        elif argument.name not in shapes:
            # Unless it is given a size, a cache is as long as the longest range allows.
            cache = {growing[argument.name]: range(longest)} if argument.name in growing else {}
            shapes[argument.name] = _resolved(argument, named_sizes, cache)
    return shapes


def has_static_shapes(signature: Signature) -> bool:
    required = (a for a in signature.inputs if not a.has_default and _is_numeric(a))
    return all(a.shape is not None and all(type(s) is int for s in a.shape) for a in required)


def fixed_values(signature: Signature, given: Mapping[str, Any]) -> dict[str, Array]:
    _require_known(signature, given)
    values: dict[str, Array] = {}
    for argument in signature.inputs:
        if argument.name in given:
            dtype = element_dtype(argument.type)
            if dtype is None:
                raise Error(f"input {argument.name!r} is a {argument.type}; only tensors are fixed")
            values[argument.name] = own_copy(_tensor(argument.name, dtype, given[argument.name]))
    return values


def own_copy(value: Any) -> Array:
    """A row-major copy on the host, in this machine's byte order."""
    array = value.get() if is_device_array(value) else value
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def shape_text(shape: Sequence[Extent | str | None]) -> str:
    return f"[{', '.join('?' if size is None else extent_text(size) for size in shape)}]"


def _is_numeric(argument: Argument) -> bool:
    dtype = element_dtype(argument.type)
    return dtype is not None and dtype.kind != "O"


def _resolved(
    argument: Argument, named_sizes: Mapping[object, Extent], defaults: Mapping[int, Extent]
) -> tuple[Extent, ...]:
    """A dimension's name that another input has given a size stands for that size."""
    sizes = [
        named_sizes.get(x, defaults.get(axis, x)) for axis, x in enumerate(argument.shape or ())
    ]
    if argument.shape is None or not all(isinstance(size, Extent) for size in sizes):
        declared = "any shape" if argument.shape is None else f"shape {shape_text(argument.shape)}"
        raise Error(
            f"input {argument.name!r} has {declared}; give its sizes with shapes= or --shape"
        )
    return tuple(cast(list[Extent], sizes))


def _sizes(name: str, shape: Any) -> tuple[Extent, ...]:
    try:
        return extents_of(shape)
    except (TypeError, ValueError) as error:
        raise Error(f"the shape of {name!r} must be whole numbers or ranges: {error}") from None


def _require_shape(argument: Argument, shape: tuple[Extent, ...]) -> None:
    declared = argument.shape
    if not declared:  # As in ONNX Runtime, what is declared as a scalar takes any shape.
        return
    sizes = zip(shape, declared, strict=False)
    if len(shape) != len(declared) or any(type(d) is int and d != size for size, d in sizes):
        raise Error(
            f"input {argument.name!r} has shape {shape_text(shape)}, "
            f"but the model expects {shape_text(declared)}"
        )


def _tensor(name: str, dtype: np.dtype[Any], value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype == dtype and dtype.kind != "O":
        return value
    typed = hasattr(value, "dtype")
    try:
        array = value if is_device_array(value) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"input {name!r} cannot be made an array: {error}") from None
    if dtype.kind == "O":
        return _strings(name, array)
    if array.dtype.newbyteorder("=") == dtype:
        return array if array.dtype == dtype else own_copy(array)
    if not typed and (converted := _from_python(array, dtype)) is not None:
        return converted
    remedy = f"; convert it with .astype({dtype.name!r})" if array.dtype.kind in "biuf" else ""
    raise Error(
        f"input {name!r} has dtype {array.dtype.name}, but the model expects {dtype.name}{remedy}"
    )


def _from_python(array: Array, dtype: np.dtype[Any]) -> Array | None:
    """Lists and numbers have no dtype of their own. Integers must keep their exact values."""
    if array.dtype.kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    return converted if "float" in dtype.name or np.array_equal(converted, array) else None


def _strings(name: str, array: Array) -> Array:
    try:
        texts = [
            item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()
        ]
    except UnicodeDecodeError:
        raise Error(f"input {name!r} holds bytes that are not UTF-8") from None
    if not all(isinstance(text, str) for text in texts):
        raise Error(f"input {name!r} has dtype {array.dtype.name}, but the model expects strings")
    return np.array(texts, object).reshape(array.shape)


def _container(name: str, type_: str, value: Any) -> Any:
    kind, _, inner = type_.removesuffix(")").partition("(")
    if (dtype := element_dtype(type_)) is not None:
        return own_copy(_tensor(name, dtype, value))
    if kind == "optional":
        return None if value is None else _container(name, inner, value)
    if kind == "seq" and isinstance(value, list | tuple):
        return [_container(name, inner, item) for item in cast(Sequence[Any], value)]
    if kind == "seq" or (kind == "map" and not isinstance(value, Mapping)):
        expected = "a list" if kind == "seq" else "a dictionary"
        raise Error(f"input {name!r} is a {type_}; pass {expected}, not {type(value).__name__}")
    return cast(Any, value)


def _require_known(signature: Signature, names: Iterable[object]) -> None:
    declared = {argument.name for argument in signature.inputs}
    if unknown := [repr(name) for name in names if name not in declared]:
        raise Error(f"the model has no input {', '.join(unknown)}; {_listing(signature)}")


def _missing(signature: Signature, feed: Mapping[str, Any]) -> Error:
    names = [
        repr(argument.name)
        for argument in signature.inputs
        if feed.get(argument.name) is None
        and not (argument.has_default or argument.type.startswith("optional"))
    ]
    return Error(f"missing input {', '.join(names)}; {_listing(signature)}")


def _listing(signature: Signature) -> str:
    names = [repr(argument.name) for argument in signature.inputs if not argument.has_default]
    return f"the model's inputs are {', '.join(names)}" if names else "the model needs no inputs"
