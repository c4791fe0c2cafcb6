"""The argument of -p, with whole numbers as people type them."""

import re
from collections.abc import Callable, Mapping
from typing import get_args, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline

from clmlc._common.spelling import as_whole

_EXPONENT_SIGN = re.compile(r"(=\d+[eE])\+(?=\d+[ }])")
"""xDSL takes 1e6 for a word, and stops at the sign of 1e+6."""


def parse_passes(
    available: Mapping[str, Callable[[], type[ModulePass]]], text: str
) -> tuple[ModulePass, ...]:
    specs = list(parse_pipeline(_EXPONENT_SIGN.sub(r"\1", text)))
    if unknown := [spec.name for spec in specs if spec.name not in available]:
        raise ValueError(f"Unrecognized passes: {unknown}")
    return tuple(_configured(available[spec.name](), spec) for spec in specs)


def _configured(kind: type[ModulePass], spec: ArgSpec) -> ModulePass:
    parameters = dict(spec.normalize_parameter_names().parameters)
    for name, annotation in get_type_hints(kind).items():
        if name in parameters and int in (annotation, *get_args(annotation)):
            parameters[name] = tuple(map(as_whole, parameters[name]))
    return kind.from_pass_spec(ArgSpec(spec.name, parameters))
