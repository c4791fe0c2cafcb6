"""Does a pass's work on some kernels once, and copies the outcome to all that are like them.

The work is done on stand-ins, which hold nothing but what makes kernels alike. If it asks them for
more, such as the elements of a weight, it is done on the real kernels instead, every time.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeVar, cast

from xdsl.ir import Attribute, Operation

from clmlc.dialects.tensors import canonical_type
from clmlc.passes.compute.dataflow import Dataflow, FlowTensor, Node
from clmlc.passes.compute.form import Form
from clmlc.passes.compute.metadata import Metadata
from clmlc.target import Target

Arguments = ParamSpec("Arguments")
T = TypeVar("T")


class _NeedsMore(BaseException):
    """The work depends on something that may differ between kernels that are alike."""


class _Elsewhere:
    """Stands for a constant's elements, or a kernel that is not in the excerpt."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _NeedsMore


_ELSEWHERE: Any = _Elsewhere()


class Excerpt:
    """Some kernels and their tensors. Excerpts with equal keys differ only in names and weights."""

    def __init__(self, nodes: Iterable[Node], tensors: Iterable[FlowTensor] = ()) -> None:
        self.nodes = {node: number for number, node in enumerate(dict.fromkeys(nodes))}
        self.tensors: dict[FlowTensor, int] = {}
        numbers = self.tensors
        wiring = [
            numbers.setdefault(tensor, len(numbers))
            for group in (*(node.tensors for node in self.nodes), tensors)
            for tensor in group
        ]
        forms = [node.form for node in self.nodes]
        self.key: Hashable = (*forms, *wiring, *map(self._traits, numbers))

    def _traits(self, tensor: FlowTensor) -> Hashable:
        is_scalar = tensor.constant is not None and tensor.size == 1
        return (
            canonical_type(tensor.type),
            tensor.constant and (tensor.constant.digest if is_scalar else True),
            tensor.pinned,
            tensor.fixed,
            tensor.producer is None,
            tensor.users.keys() <= self.nodes.keys(),
        )

    def stand_ins(self) -> tuple[list[Node], list[FlowTensor]]:
        """Linked copies of the nodes and the tensors."""
        tensors: list[FlowTensor] = []
        for real in self.tensors:
            constant = real.constant and (real.constant if real.size == 1 else _ELSEWHERE)
            users = {} if real.users.keys() <= self.nodes.keys() else {_ELSEWHERE: None}
            producer = real.producer and _ELSEWHERE
            flags = real.pinned, real.fixed
            tensors.append(FlowTensor(real.type, "", constant, producer, users, *flags))
        nodes: list[Node] = []
        for real, number in self.nodes.items():
            own = [tensors[self.tensors[tensor]] for tensor in real.tensors]
            nodes.append(Node.of_form(real.form, own, Metadata(((str(number), ""),))))
            nodes[-1].link()
        return nodes, tensors


class _State(NamedTuple):
    """A node, by the numbers of its tensors and of the nodes whose metadata it has."""

    form: Form
    tensors: tuple[int, ...]
    origins: tuple[int, ...]
    is_linked: bool


@dataclass(frozen=True)
class _Outcome:
    types: Sequence[tuple[int, Attribute]]
    """Of the tensors that changed, and then of the new ones."""
    changed: Sequence[tuple[int, _State]]
    made: Sequence[_State]
    answer: object

    def replay(self, excerpt: Excerpt) -> object:
        if not (self.types or self.changed or self.made):
            return [] if type(self.answer) is list else self.answer
        nodes, tensors = list(excerpt.nodes), list(excerpt.tensors)
        metadata = [node.metadata for node in nodes]
        for number, type_ in self.types:
            if number < len(excerpt.tensors):
                tensors[number].type = type_
            else:
                tensors.append(FlowTensor(type_))

        def node_of(state: _State) -> Node:
            merged = Metadata.merged([metadata[number] for number in state.origins])
            return Node.of_form(state.form, [tensors[number] for number in state.tensors], merged)

        made = list(map(node_of, self.made))
        for number, state in self.changed:
            nodes[number].unlink()
            nodes[number].become(node_of(state))
        linked = [nodes[number] for number, state in self.changed if state.is_linked]
        linked += [node for node, state in zip(made, self.made, strict=True) if state.is_linked]
        for node in linked:
            node.link()
        return made if type(self.answer) is list else self.answer


def rewrite_sums(flow: Dataflow, rewrite: Callable[[Node, Target], list[Node]]) -> None:
    """Gives `rewrite` each single kernel with a reduction, and puts what it returns before that."""
    once = Repeats().once(rewrite)
    steps: list[Node | Operation] = []
    for step in flow.steps:
        if isinstance(step, Node) and step.is_single and step.outline.stages[0].reductions:
            steps += once(step, flow.target)
        steps.append(step)
    flow.steps = steps


class Repeats:
    """What one pass has worked out so far."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, _Outcome | None] = {}

    def once(
        self, work: Callable[Arguments, T], near: Sequence[Node] = ()
    ) -> Callable[Arguments, T]:
        """`work`, which may edit the nodes among its arguments and those `near`, and their types.

        It returns a list of the nodes that it makes, or an answer that holds no node or tensor.
        Any other argument must be hashable, and `work` must depend on nothing besides.
        """

        def call(*arguments: Any) -> Any:
            nodes = [each for each in arguments if type(each) is Node]
            tensors = [each for each in arguments if type(each) is FlowTensor]
            excerpt = Excerpt((*nodes, *near), tensors)
            facts = _mapped(arguments, excerpt, range(len(arguments)), range(len(excerpt.tensors)))
            key = work, excerpt.key, *facts, *map(type, arguments)
            if key not in self._outcomes:
                self._outcomes[key] = _outcome(work, arguments, excerpt)
            outcome = self._outcomes[key]
            return cast(Any, work)(*arguments) if outcome is None else outcome.replay(excerpt)

        return cast(Callable[Arguments, T], call)


def _mapped(
    arguments: Sequence[Any], excerpt: Excerpt, nodes: Sequence[Any], tensors: Sequence[Any]
) -> list[Any]:
    """`arguments`, with the counterpart of each node and tensor."""
    return [
        nodes[excerpt.nodes[each]]
        if type(each) is Node
        else tensors[excerpt.tensors[each]]
        if type(each) is FlowTensor
        else each
        for each in arguments
    ]


def _outcome(
    work: Callable[..., Any], arguments: Sequence[Any], excerpt: Excerpt
) -> _Outcome | None:
    nodes, tensors = excerpt.stand_ins()
    numbers = {tensor: number for number, tensor in enumerate(tensors)}

    def state(node: Node) -> _State:
        own = tuple(numbers.setdefault(tensor, len(numbers)) for tensor in node.tensors)
        origins = tuple(int(name) for name, _ in node.metadata.nodes)
        return _State(node.form, own, origins, node.is_linked)

    before, types = list(map(state, nodes)), [tensor.type for tensor in tensors]
    try:
        answer = work(*_mapped(arguments, excerpt, nodes, tensors))
    except _NeedsMore:
        return None
    changed = [(n, after) for n, after in enumerate(map(state, nodes)) if after != before[n]]
    is_list = type(answer) is list
    made = list(map(state, cast(list[Node], answer))) if is_list else []
    if any(tensor.constant for tensor in list(numbers)[len(tensors) :]):
        return None
    retyped = [(n, x.type) for x, n in numbers.items() if n >= len(types) or x.type is not types[n]]
    return _Outcome(retyped, changed, made, [] if is_list else cast(object, answer))
