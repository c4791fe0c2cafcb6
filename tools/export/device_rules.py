"""Writes what the runtimes know of devices as a C header, so that it is kept in one place."""

from collections.abc import Iterable

from clmlc.runtime.devices import rules
from clmlc.runtime.instructions import spelling, table
from clmlc.tools.export import c_text

_LONGEST_LITERAL = 4095
"""That C99 promises."""


def device_rules_header() -> str:
    options = (
        c_text.braces([c_text.string(option), _texts(features)])
        for option, features in rules.BUILD_OPTIONS.items()
    )
    macros = {
        "FAMILIES": map(_family, rules.FAMILIES),
        "MOST_PINNED_BYTES": [str(rules.MOST_PINNED_BYTES)],
        "MOST_SEPARATE_BYTES": [str(rules.MOST_SEPARATE_BYTES)],
        "POCL_PLATFORM": [c_text.string(rules.POCL_PLATFORM)],
        "POCL_GUARD": [c_text.string(rules.POCL_GUARD)],
        "INTEL_PLATFORM": [c_text.string(rules.INTEL_PLATFORM)],
        "BUILD_OPTIONS": options,
        "INT64_WORDS": map(c_text.string, rules.INT64_WORDS),
        "SETTING": [c_text.string(spelling.SETTING)],
        "PORTABLE": [c_text.string(spelling.PORTABLE)],
        "FORMS": [c_text.string(", ".join(table.FORMS))],
        "SELF_TEST_ITEMS": [str(spelling.SELF_TEST_ITEMS)],
        "INSTRUCTIONS": map(_instruction, table.INSTRUCTIONS),
    }
    lines = [
        f"#define CLMLC_{name} \\\n  " + ", \\\n  ".join(items) for name, items in macros.items()
    ]
    return "\n\n".join([f"/* {c_text.NOTICE} */", *lines]) + "\n"


def _family(family: rules.Family) -> str:
    aliases = [c_text.braces([c_text.string(k), v]) for k, v in family.model_aliases.items()]
    return c_text.braces(
        [
            c_text.string(family.name),
            _texts(family.words),
            _texts(family.model_prefixes),
            "(const model_alias[])" + c_text.braces([*aliases, "{NULL, 0}"]),
            str(family.understates_work_groups).lower(),
            str(family.has_slow_sub_buffers).lower(),
            family.first_flush,
            family.flush_period,
        ]
    )


def _instruction(instruction: spelling.Instruction) -> str:
    spellings = (
        c_text.braces([c_text.string(each.name), _texts(each.needs), _pieces(each.source)])
        for each in instruction.spellings
    )
    listed = "(const spelling[])" + c_text.braces([*spellings, "{NULL, NULL, NULL}"])
    return c_text.braces(
        [c_text.string(instruction.prefix), listed, _pieces(instruction.self_test)]
    )


def _pieces(source: str) -> str:
    """Long texts, since each costs a pointer and its relocation. C joins neighbouring literals."""
    text, length = "", 0
    for line in source.splitlines(keepends=True):
        if length + len(line) > _LONGEST_LITERAL:
            text, length = f"{text},", 0
        text, length = f"{text} \\\n    {c_text.string(line)}", length + len(line)
    return f"(const char *const[]){{{text}, NULL}}"


def _texts(texts: Iterable[str]) -> str:
    return "(const char *const[])" + c_text.braces([*map(c_text.string, texts), "NULL"])
