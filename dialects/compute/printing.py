"""A kernel as text. `parsing` reads it back."""

from collections.abc import Iterable, Iterator
from dataclasses import fields

from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import (
    Apply,
    Bitcast,
    Cast,
    Const,
    Expr,
    Load,
    Position,
    Reduce,
    Where,
    Word,
)
from clmlc.dialects.compute.index import Axis, Index, number_text
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.graph.numbers import format_float
from clmlc.dialects.tensors import element_type


def kernel_lines(kernel: Kernel) -> Iterator[str]:
    if kernel.symbols:
        yield f"symbols [{_join(sorted(each.text(declare=True) for each in kernel.symbols))}]"
    for name, type_ in kernel.types.items():
        yield f"{name} : {type_}"
    if kernel.body.grid:
        yield f"grid {_axes(kernel.body.grid)}"
    for stage in kernel.body.stages:
        reduced = dict.fromkeys(axis for node in stage.reductions for axis in node.over)
        yield f"stage {_axes(stage.axes)}{f' over {_axes(reduced)}' if reduced else ''} {{"
        if stage.schedule != Schedule():
            yield f"  {schedule_text(stage.schedule)}"
        yield from (f"  {line}" for line in _statements(stage))
        yield "}"


def schedule_text(schedule: Schedule) -> str:
    """Only what differs from the default is written."""
    splits = (f"split {split.axis}({_join(_settings(split))})" for split in schedule.splits)
    return f"schedule({_join([*_settings(schedule), *splits])})"


def _settings(record: Schedule | Split) -> list[str]:
    return [
        f"{field.name} = {str(value).lower() if isinstance(value, bool) else number_text(value)}"
        for field in fields(record)
        if field.name not in ("axis", "splits")
        and (value := getattr(record, field.name)) != field.default
    ]


def _statements(stage: Stage) -> Iterator[str]:
    texts: dict[Expr, str] = {}
    named = 0
    for node in stage.nodes:
        texts[node] = _expression(node, texts)
        if node.operands:
            yield f"v{named} = {texts[node]}"
            texts[node] = f"v{named}"
            named += 1
    for store in stage.stores:
        guard = f" if {_conditions(store.conditions)}" if store.conditions else ""
        yield f"{store.tensor}[{_join(store.index)}] = {texts[store.value]}{guard}"


def _expression(node: Expr, texts: dict[Expr, str]) -> str:
    operands = _join(texts[operand] for operand in node.operands)
    match node:
        case Const():
            literal = format_float(node.type.type(node.literal)) if node.type.kind == "f" else None
            return f"{element_type(node.type)}({literal or node.literal})"
        case Position():
            return f"position({node.index})"
        case Load():
            parts = (
                f"at({texts[part]})" if isinstance(part, Expr) else part for part in node.subscripts
            )
            return f"{node.tensor}[{_join(parts)}]"
        case Apply():
            return f"{node.function}({operands})"
        case Bitcast():
            return f"bitcast<{element_type(node.source)}, {element_type(node.to)}>({operands})"
        case Cast():
            return f"cast<{element_type(node.to)}>({operands})"
        case Where():
            return f"where {_conditions(node.conditions)} ({operands})"
        case Word():
            return f"word({operands})"
        case Reduce():
            return f"reduce {node.kind} [{_join(axis.name for axis in node.over)}] ({operands})"
        case _:
            raise NotImplementedError(type(node))


def _conditions(conditions: Iterable[Index]) -> str:
    return f"[{_join(f'{condition} >= 0' for condition in conditions)}]"


def _axes(axes: Iterable[Axis]) -> str:
    return f"[{_join(f'{axis.name}: {number_text(axis.extent)}' for axis in axes)}]"


def _join(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))
