"""Every optional instruction, and which spellings to try. `clmlc export` writes the table as C."""

import os
from collections.abc import Set

from clmlc.errors import Error
from clmlc.runtime.instructions.dot_products import DOT_PRODUCTS
from clmlc.runtime.instructions.spelling import PORTABLE, SETTING, Instruction, Spelling

INSTRUCTIONS = (DOT_PRODUCTS,)


def candidates(instruction: Instruction, offers: Set[str]) -> list[Spelling]:
    """The spellings that a device with these `offers` may have, and that the user allows."""
    names = allowed(instruction)
    return [x for x in instruction.spellings if x.name in names and offers >= set(x.needs)]


def allowed(instruction: Instruction) -> set[str]:
    """The names of its forms that the user's setting holds, or all if it holds none."""
    asked = set(os.environ.get(SETTING, "").replace(",", " ").split())
    known = [PORTABLE, *(each.name for group in INSTRUCTIONS for each in group.spellings)]
    if unknown := sorted(asked.difference(known)):
        raise Error(f"{SETTING} has {unknown[0]!r}; choose from {', '.join(dict.fromkeys(known))}")
    own = {PORTABLE, *(each.name for each in instruction.spellings)}
    return own & asked or own
