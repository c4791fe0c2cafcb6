"""Rounding whole numbers up."""


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def aligned(size: int, alignment: int) -> int:
    """`size` rounded up to a multiple of `alignment`."""
    return ceil_div(size, alignment) * alignment
