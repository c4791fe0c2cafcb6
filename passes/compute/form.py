"""A kernel's body apart from its tensors, which equal layers share."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.kernel import tensor_names

_interned: WeakValueDictionary[tuple[Body, int], Form] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Form:
    """A body that names its tensors by position, in order of use. Equal ones are one object."""

    body: Body
    names: tuple[Hashable, ...]
    reads: int
    writes: int

    @staticmethod
    def of(body: Body, results: Sequence[Hashable]) -> tuple[Form, tuple[Hashable, ...]]:
        """The form, and the tensor of `body` that each of its names stands for."""
        inputs = body.inputs
        stored = (store.tensor for stage in body.stages for store in stage.stores)
        scratch = [each for each in dict.fromkeys(stored) if each not in results]
        tensors = (*inputs, *results, *scratch)
        names = tensor_names(len(inputs), len(results), len(scratch))
        if tensors != names:
            body = body.renamed(dict(zip(tensors, names, strict=True)))
        form = Form(body, names, len(inputs), len(results))
        return _interned.setdefault((body, len(results)), form), tensors
