"""State: an output that the next run takes as an input, without its leaving the device."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class Tie(NamedTuple):
    output: str
    input: str
    axis: int | None = None
    """The axis to which each run appends, if there is one. A plan has it first, so that what is
    there already stays where it is."""
    in_place: bool = False
    """Whether a plan writes only what it appends. Both tensors must then start at one address."""

    def stored(self, shape: Sequence[Item]) -> tuple[Item, ...]:
        """From the model's order of axes to the plan's."""
        axis = self.axis or 0
        return (*shape[axis : axis + 1], *shape[:axis], *shape[axis + 1 :])

    def declared(self, shape: Sequence[Item]) -> tuple[Item, ...]:
        """The reverse of `stored`."""
        axis = self.axis or 0
        return (*shape[1 : axis + 1], *shape[:1], *shape[axis + 1 :])


def stored_shapes(
    ties: Iterable[Tie], shapes: Mapping[str, tuple[Item, ...] | None]
) -> dict[str, tuple[Item, ...] | None]:
    """The shapes of a model's inputs, as its plan has them."""
    moved = {tie.input: tie.stored(shape) for tie in ties if (shape := shapes.get(tie.input))}
    return {**shapes, **moved}


def shape_texts(
    ties: Iterable[Tie], shapes: Mapping[str, Item], text: Callable[[str, Item], str]
) -> list[str]:
    """The `text` of each input. Of state that has one shape, the first stands for the rest."""
    tied, groups = {tie.input for tie in ties}, dict[object, list[str]]()
    for name, shape in shapes.items():
        groups.setdefault(shape if name in tied else name, []).append(name)
    return [
        text(first, shapes[first]) + (f" (and {len(rest)} more)" if rest else "")
        for first, *rest in groups.values()
    ]
