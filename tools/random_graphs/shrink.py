"""Making a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from clmlc.tools.random_graphs.case import Case


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """A case for which `fails` holds, and stops holding if any one node or output is cut off."""
    while smaller := next(filter(fails, _smaller_cases(case)), None):
        case = smaller
    return case


def _smaller_cases(case: Case) -> Iterator[Case]:
    """The boldest cuts come first."""
    names = [name for node in case.nodes for name in node.output]
    for name in names:
        part = replace(case, outputs=[name]).pruned()
        if len(part.nodes) < len(case.nodes) or len(case.outputs) > 1:
            yield part

    if len(case.outputs) > 1:
        for name in case.outputs:
            yield replace(case, outputs=[each for each in case.outputs if each != name]).pruned()

    runs = [dict(zip(names, x, strict=True)) for x in replace(case, outputs=names).all_expected]
    for node in reversed(case.nodes):
        outputs = [name for name in case.outputs if name not in node.output]
        if outputs:
            feeds, *others = (
                {**given, **{name: values[name] for name in node.output}}
                for given, values in zip(case.all_feeds, runs, strict=True)
            )
            nodes = [each for each in case.nodes if each is not node]
            cut = replace(case, nodes=nodes, feeds=feeds, outputs=outputs, other_feeds=others)
            yield cut.pruned()
