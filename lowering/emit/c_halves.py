"""A GPU's ways between floats and halves: conversions with cl_khr_fp16, and built-ins without it.

Mesa's built-ins work lane by lane and in software, and those on a variable make it spill.
"""

from clmlc.lowering.emit.c_types import half_function

EXTENSION = """\
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif"""

TEXEL_BITS = """\
#ifdef cl_khr_fp16
#define READ_TEXEL_BITS(...) as_ushort4(read_imageh(__VA_ARGS__))
#else
#define READ_TEXEL_BITS(...) encode_half4(read_imagef(__VA_ARGS__))
#endif"""


def name(action: str, lanes: int) -> str:
    return f"{action}_half{lanes if lanes > 1 else ''}"


def definition(action: str, lanes: int) -> str:
    """`load` and `store` take aligned global addresses; `encode` and `decode` give or take bits."""
    n, own = str(lanes) if lanes > 1 else "", name(action, lanes)
    load, store = (half_function(each, lanes, aligned=True) for each in ("load", "store"))
    signature, native, portable = {
        "load": (
            f"float{n} {own}(int at, __global const half *from)",
            f"return convert_float{n}(((__global const half{n} *)from)[at]);",
            f"return {load}(at, from);",
        ),
        "store": (
            f"void {own}(float{n} value, int at, __global half *to)",
            f"((__global half{n} *)to)[at] = convert_half{n}_rte(value);",
            f"{store}(value, at, to);",
        ),
        "encode": (
            f"ushort{n} {own}(float{n} value)",
            f"return as_ushort{n}(convert_half{n}_rte(value));",
            f"ushort{n} bits;\n  {store}(value, 0, (half *)&bits);\n  return bits;",
        ),
        "decode": (
            f"float{n} {own}(ushort{n} bits)",
            f"return convert_float{n}(as_half{n}(bits));",
            f"return {load}(0, (const half *)&bits);",
        ),
    }[action]
    return (
        f"static inline __attribute__((always_inline))\n{signature} {{\n"
        f"#ifdef cl_khr_fp16\n  {native}\n#else\n  {portable}\n#endif\n}}"
    )
