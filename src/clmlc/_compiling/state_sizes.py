"""Closes the sizes of state that a model leaves open though it has no choice, as a head's size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from clmlc._common.ties import Tie
from clmlc._compiling.options import Shapes
from clmlc.runtime.artifact.contents import Argument, Signature
from clmlc.runtime.artifact.ties import starts_of


def with_state_sizes(
    signature: Signature,
    ties: Sequence[Tie],
    next_state: Callable[[Shapes], Mapping[str, Sequence[int]]],
) -> Signature:
    """`next_state` gives the shapes of the state after a run, by input. It is asked only if a cache
    has an open size that no other input gives, and about a run in which every open size is 1."""
    required = {each.name: each for each in signature.inputs if not each.has_default}
    given = required.keys() - {tie.input for tie in ties}
    starts = {tie.input: starts_of(signature, tie, given) for tie in ties}
    guessed = {
        (tie.input, axis)
        for tie in ties
        for axis, start in enumerate(starts[tie.input])
        if tie.axis not in (None, axis) and start.is_open and not start.namesake
    }
    if not guessed:
        return signature
    least = {
        name: None if x.shape is None else tuple(n if isinstance(n, int) else 1 for n in x.shape)
        for name, x in required.items()
    }
    found = next_state(least | {name: tuple(x.size for x in each) for name, each in starts.items()})
    # A size that is still 1 may be the batch's, under another name.
    sizes = {(x, axis): found[x][axis] for x, axis in guessed if x in found and found[x][axis] > 1}

    def closed(argument: Argument) -> Argument:
        shape = (sizes.get((argument.name, i), x) for i, x in enumerate(argument.shape or ()))
        return replace(argument, shape=argument.shape and tuple(shape))

    return replace(signature, inputs=tuple(map(closed, signature.inputs)))
