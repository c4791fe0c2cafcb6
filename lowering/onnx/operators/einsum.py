"""Einsum, as transposes and matrix products."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from clmlc.dialects.primitives.base import require
from clmlc.dialects.sizes.relations import broadcast_size
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: list[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, *groups: list[str]) -> Tensor:
        return self.tensor.transpose(*(self.labels.index(x) for group in groups for x in group))

    def keeping(self, labels: set[str]) -> "_Term":
        """Sums over every other label."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in labels]
        kept = [label for label in self.labels if label in labels]
        return _Term(self.tensor.sum(axes).squeeze(*axes), kept)


@OPERATORS.define("Einsum", widen=True)
def einsum(node: Node, *inputs: Tensor) -> Tensor:
    left, arrow, right = node.text("equation").replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(inputs), f"the equation has {len(texts)} terms")
    labelled = [_labels(text, x.rank) for text, x in zip(texts, inputs, strict=True)]
    counts = Counter(label for labels in labelled for label in labels)
    unnamed = sum(label.startswith(".") for label in counts)
    if not arrow:
        right = "..." + "".join(sorted(x for x, n in counts.items() if n == 1 and x.isalpha()))
    output = _labels(right, sum(map(str.isalpha, right)) + unnamed * ("..." in right))
    require(
        len(set(output)) == len(output) and set(output) <= set(counts),
        "each output label must be in an input, and be named once",
    )
    sizes: dict[str, int] = {}
    for x, labels in zip(inputs, labelled, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if size != 1:
                known = sizes.setdefault(label, size)
                require(broadcast_size(known, size) is not None, f"the sizes of {label!r} differ")
    result, *rest = map(_with_distinct_labels, inputs, labelled)
    while rest:
        term = rest.pop(0)
        result = _contract(result, term, set(output).union(*(each.labels for each in rest)))
    result = result.keeping(set(output))
    ordered = result.arranged([label for label in output if label in sizes])
    return ordered.reshape(*(sizes.get(label, 1) for label in output))


def _labels(text: str, rank: int) -> list[str]:
    """The axes that an ellipsis covers are numbered from the right, as they broadcast."""
    match = _TERM.fullmatch(text)
    require(match, f"{text!r} is not a valid term")
    assert match is not None
    before, ellipsis, after = match.groups()
    covered = rank - len(before) - len(after)
    require(covered == 0 or (ellipsis and covered > 0), f"{text!r} does not fit rank {rank}")
    return [*before, *(f".{axis}" for axis in reversed(range(covered))), *after]


def _with_distinct_labels(x: Tensor, labels: list[str]) -> _Term:
    """Drops the axes of size 1, which broadcast, and takes the diagonal of repeated labels."""
    named = [(label, size) for label, size in zip(labels, x.shape, strict=True) if size != 1]
    sizes = dict(named)
    x, distinct = x.reshape(*(size for _, size in named)), list(sizes)
    if len(distinct) < len(named):
        x = x.gather(tuple(sizes.values()), *(distinct.index(label) for label, _ in named))
    return _Term(x, distinct)


def _contract(a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = a.keeping({*needed, *b.labels}), b.keeping({*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    leading, depth = a.sizes(batch), math.prod(a.sizes(inner))
    left = a.arranged(batch, rows, inner).reshape(*leading, math.prod(a.sizes(rows)), depth)
    right = b.arranged(batch, inner, columns).reshape(*leading, depth, math.prod(b.sizes(columns)))
    product = left * right if depth == 1 else left @ right
    shape = *leading, *a.sizes(rows), *b.sizes(columns)
    return _Term(product.reshape(*shape), batch + rows + columns)
