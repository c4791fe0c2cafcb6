"""Every optional instruction. `clmlc export` writes this out as a C header."""

from clmlc.runtime.instructions.dot_products import DOT_PRODUCTS

INSTRUCTIONS = (DOT_PRODUCTS,)
