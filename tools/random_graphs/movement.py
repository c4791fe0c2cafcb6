"""Recipes for operators that move elements without changing them."""

import math

import numpy as np

from clmlc.tools.random_graphs.case import Array
from clmlc.tools.random_graphs.draft import Draft, Shape, filled, require


def transpose(draft: Draft) -> None:
    x = draft.pick(lambda value: value.rank > 1)
    draft.add("Transpose", x, perm=draft.random.sample(range(x.rank), x.rank), rounds=False)


def reshape(draft: Draft) -> None:
    x = draft.pick(filled)
    shape, axis = list(x.shape), draft.random.randrange(x.rank)
    match draft.random.randrange(4):
        case 0:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        case 1:
            shape[axis : axis + 1] = _factors(draft, shape[axis], 2)
        case 2:
            shape = _factors(draft, x.array.size, draft.random.randint(1, 4))
        case _:
            draft.add("Flatten", x, axis=axis, rounds=False)
            return
    if draft.chance(0.3):
        shape[draft.axis(len(shape))] = -1
    draft.add("Reshape", x, draft.constant(shape), rounds=False)


def _factors(draft: Draft, size: int, count: int) -> list[int]:
    factors: list[int] = []
    for _ in range(count - 1):
        factors.append(draft.one_of(*(n for n in range(1, min(size, 64) + 1) if size % n == 0)))
        size //= factors[-1]
    return [*factors, size]


def squeeze(draft: Draft) -> None:
    x = draft.pick()
    if 1 in x.shape and draft.chance(0.5):
        op_type, axes = "Squeeze", [x.shape.index(1)]
    else:
        op_type, axes = "Unsqueeze", [draft.axis(x.rank + 1)]
    if draft.opset < 13:
        draft.add(op_type, x, axes=axes, rounds=False)
    else:
        draft.add(op_type, x, draft.constant(axes), rounds=False)


def slice_(draft: Draft) -> None:
    x = draft.pick(filled)
    rows: list[tuple[int, int, int, int]] = []
    for axis in draft.random.sample(range(x.rank), min(x.rank, draft.one_of(1, 1, 2))):
        size, step = draft.shortest(x.shape[axis]), draft.one_of(1, 1, 1, 2, 3, -1, -2)
        low, high = draft.random.randint(0, size // 2), draft.random.randint(size // 2, size + 1)
        start, end = (low, high) if step > 0 else (high, low - size - 1)
        rows.append((start, end, axis, step))
    draft.add("Slice", x, *map(draft.constant, zip(*rows, strict=True)), rounds=False)


def concat(draft: Draft) -> None:
    x = draft.pick(lambda value: value.rank)
    axis = 1 if x.rank == 4 and draft.chance(0.5) else draft.axis(x.rank)
    parts = [x]
    for _ in range(draft.one_of(1, 1, 2, 3)):
        shape = list(x.shape)
        shape[axis] = draft.one_of(shape[axis], shape[axis], 1, 3, 8)
        parts.append(draft.operand(shape, x.dtype))
    draft.random.shuffle(parts)
    draft.add("Concat", *parts, axis=axis, rounds=False)


def split(draft: Draft) -> None:
    x = draft.pick(filled)
    axis = draft.axis(x.rank)
    require(x.shape[axis] > 1)
    first = draft.random.randrange(1, x.shape[axis])
    sizes = [first, x.shape[axis] - first]
    if draft.opset < 13:
        draft.add_many("Split", [x], 2, False, {"axis": axis, "split": sizes})
    else:
        draft.add_many("Split", [x, draft.constant(sizes)], 2, False, {"axis": axis})


def pad(draft: Draft) -> None:
    x = draft.pick(filled)
    mode = draft.one_of("constant", "constant", "reflect", "edge", "wrap")
    require(mode != "wrap" or draft.opset >= 19)
    first = 2 if x.rank == 4 and draft.chance(0.6) else 0
    pads = [
        min(draft.one_of(0, 0, 1, 1, 2, 3), size - 1) if axis >= first else 0
        for axis, size in [*enumerate(x.shape)] * 2
    ]
    if mode == "constant" and draft.chance(0.2):
        pads[draft.axis(len(pads))] = -1
    if mode != "constant":
        draft.require_shape(x, lambda shape: np.less(pads, shape * 2).all())
    fill = draft.constant(draft.one_of(0, 1, 3), x.dtype) if draft.chance(0.4) else None
    draft.add("Pad", x, draft.constant(pads), fill, mode=mode, rounds=False)


def repeat(draft: Draft) -> None:
    x = draft.pick(filled)
    if draft.chance(0.5):
        repeats = [draft.one_of(1, 1, 2, 3) for _ in x.shape]
        draft.add("Tile", x, draft.constant(repeats), rounds=False)
    else:
        shape = [draft.one_of(2, 5) if size == 1 else 1 for size in (1, *x.shape)]
        draft.add("Expand", x, draft.constant(shape[draft.one_of(0, 1) :]), rounds=False)


def gather(draft: Draft) -> None:
    x = draft.pick(filled)
    axis, op_type = draft.axis(x.rank), draft.one_of("Gather", "Gather", "GatherElements")
    shape = draft.one_of((), (1,), (5,), (2, 3)) if op_type == "Gather" else x.shape
    size, dtype = draft.shortest(x.shape[axis]), draft.one_of(np.int64, np.int32)

    def indices(sizes: Shape) -> Array:
        chosen = [draft.random.randrange(-size, size) for _ in range(math.prod(sizes))]
        return np.array(chosen, dtype).reshape(sizes)

    draft.add(op_type, x, draft.fresh(shape, indices, draft.chance(0.5)), axis=axis, rounds=False)


def scatter(draft: Draft) -> None:
    x = draft.pick(filled)
    count = draft.shortest(x.shape[0])
    rows = draft.random.sample(range(count), draft.random.randint(1, count))
    indices = draft.input(np.array(rows, np.int64)[:, None])
    updates = draft.operand((len(rows), *x.shape[1:]), x.dtype)
    draft.add("ScatterND", x, indices, updates, rounds=False)


def rearrange(draft: Draft) -> None:
    x = draft.pick(lambda value: value.rank >= 2 and filled(value))
    match draft.random.randrange(3):
        case 0:
            draft.add("DepthToSpace", x, blocksize=2, mode=draft.one_of("DCR", "CRD"), rounds=False)
        case 1:
            draft.add("SpaceToDepth", x, blocksize=2, rounds=False)
        case _:
            diagonal = draft.constant(draft.random.randint(-2, 2))
            draft.add("Trilu", x, diagonal, upper=draft.one_of(0, 1), rounds=False)
