"""Every optional instruction, and which spellings to try. `clmlc export` writes the table as C."""

import os
from collections.abc import Set

from clmlc.errors import Error
from clmlc.runtime.instructions.dot_products import DOT_PRODUCTS
from clmlc.runtime.instructions.half_arithmetic import HALF_ARITHMETIC
from clmlc.runtime.instructions.half_conversions import HALF_CONVERSIONS
from clmlc.runtime.instructions.spelling import PORTABLE, SETTING, Instruction, Spelling
from clmlc.runtime.instructions.waves import WAVES

INSTRUCTIONS = (DOT_PRODUCTS, HALF_CONVERSIONS, HALF_ARITHMETIC, WAVES)
FORMS = (PORTABLE, *dict.fromkeys(each.name for group in INSTRUCTIONS for each in group.spellings))
"""What the user's setting may hold."""


def candidates(instruction: Instruction, offers: Set[str]) -> list[Spelling]:
    """The spellings that a device with these `offers` may have, and that the user allows."""
    names = allowed(instruction)
    return [x for x in instruction.spellings if x.name in names and offers >= set(x.needs)]


def allowed(instruction: Instruction) -> set[str]:
    """The names of its forms that the user's setting holds, or all if it holds none."""
    asked = set(os.environ.get(SETTING, "").replace(",", " ").split())
    if unknown := sorted(asked.difference(FORMS)):
        raise Error(f"{SETTING} has {unknown[0]!r}; choose from {', '.join(FORMS)}")
    own = {PORTABLE, *(each.name for each in instruction.spellings)}
    return own & asked or own
