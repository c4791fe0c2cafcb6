"""The declarations that precede a program's kernels. Each is printed only if it is used."""

from collections.abc import Iterable, Sequence

from clmlc._common.storage import TEXEL_LANES
from clmlc.lowering.emit.c_types import CType
from clmlc.runtime.instructions import dot_products, half_arithmetic, half_conversions, waves

_QUIET = """\
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wpsabi"
#endif"""

_UNROLLING = """\
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif"""

DOUBLES = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable"

_SAMPLER = """\
__constant sampler_t zero_border =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;"""

# OpenCL's own prefetch() is a real call on Intel's CPU runtime, which spills every register.
_PREFETCH = """\
#if defined(__x86_64__) || defined(__aarch64__) || defined(__INTEL_LLVM_COMPILER)
#define PREFETCH(address) __builtin_prefetch(address, 0, 2) /* into the second level */
#else
#define PREFETCH(address)
#endif"""

# Intel's CPU runtime vectorises across work-items, and miscompiles some divisions of their ids.
_SEPARATE_WORK_ITEMS = """\
#ifdef cl_intel_vec_len_hint
#define SEPARATE_WORK_ITEMS __attribute__((intel_vec_len_hint(1)))
#else
#define SEPARATE_WORK_ITEMS
#endif"""

# PoCL would compile an inlined body three times. Apart, it needs telling to keep wide vectors.
# Oclgrind cannot run the intrinsic that inlining leaves of `restrict`.
_KERNEL_BODY = """\
#ifdef POCL_DEVICE_ADDRESS_BITS
#define KERNEL_BODY __attribute__((noinline, min_vector_width(512)))
#elif defined(__SPIR__) && !defined(cl_intel_vec_len_hint)
#define KERNEL_BODY __attribute__((noinline))
#else
#define KERNEL_BODY inline __attribute__((always_inline))
#endif"""

# Intel's CPU runtime compiles regular expressions for each call that it meets, and clang marks the
# lifetime of each variable with two calls, unless the function has an indirect goto.
_NO_LIFETIMES = """\
#if defined(cl_intel_vec_len_hint) && defined(__INTEL_LLVM_COMPILER)
#define NO_LIFETIMES start: if (0) goto *&&start
#else
#define NO_LIFETIMES
#endif"""

# Where Intel's CPU runtime vectorises a loop, it may take two lanes' indices for one address.
_SCALAR_LOOP = """\
#if defined(cl_intel_vec_len_hint) && defined(__INTEL_LLVM_COMPILER)
#define SCALAR_LOOP _Pragma("clang loop vectorize(disable)")
#else
#define SCALAR_LOOP
#endif"""

ROUNDING_MACROS = {"floor": "FLOOR", "ceil": "CEIL", "trunc": "TRUNC", "round": "ROUND_EVEN"}

# PoCL's own functions take ten to twenty instructions where the processor needs one.
_ROUNDING = """\
#if __clang_major__ >= 14 && (defined(__SSE4_1__) || defined(__aarch64__))
#define FLOOR __builtin_elementwise_floor
#define CEIL __builtin_elementwise_ceil
#define TRUNC __builtin_elementwise_trunc
#define ROUND_EVEN __builtin_elementwise_roundeven
#else
#define FLOOR floor
#define CEIL ceil
#define TRUNC trunc
#define ROUND_EVEN rint
#endif"""

# A statement of its own is not enough: some compilers contract across statements.
_ROUNDED_PRODUCT = """\
static inline __attribute__((always_inline)) {type} {name}({type} a, {type} b) {{
#pragma OPENCL FP_CONTRACT OFF
  return a * b;
}}"""


class Preamble:
    """Collects what a kernel and its helpers need."""

    def __init__(self) -> None:
        self._directives = {_QUIET}
        self._typedefs: set[str] = set()
        self._functions: set[str] = set()
        self.helpers: set[str] = set()

    def use_doubles(self) -> None:
        self._directives.add(DOUBLES)

    def use_unrolling(self) -> None:
        self._directives.add(_UNROLLING)

    def use_sampler(self) -> str:
        self._directives.add(_SAMPLER)
        return "zero_border"

    def use_prefetch(self) -> str:
        self._directives.add(_PREFETCH)
        return "PREFETCH"

    def use_separate_work_items(self) -> str:
        self._directives.add(_SEPARATE_WORK_ITEMS)
        return "SEPARATE_WORK_ITEMS"

    def use_kernel_body(self) -> str:
        self._directives.add(_KERNEL_BODY)
        return "KERNEL_BODY"

    def use_no_lifetimes(self) -> str:
        self._directives.add(_NO_LIFETIMES)
        return "NO_LIFETIMES"

    def use_scalar_loop(self) -> str:
        self._directives.add(_SCALAR_LOOP)
        return "SCALAR_LOOP"

    def use_rounding(self, function: str) -> str:
        self._directives.add(_ROUNDING)
        return ROUNDING_MACROS[function]

    def use_unaligned(self, vector: CType) -> str:
        """A name for `vector` at the alignment of its elements."""
        name = f"unaligned_{vector}"
        alignment = f"__attribute__((aligned({vector.dtype.itemsize})))"
        self._typedefs.add(f"typedef {vector} {alignment} {name};")
        return name

    def use_rounded_product(self, type_: CType) -> str:
        """A function whose product is never fused with a sum."""
        name = f"rounded_product_{type_}"
        self._functions.add(_ROUNDED_PRODUCT.format(type=type_, name=name))
        return name

    def use_dot_product(self, function: str, lanes: int) -> str:
        """A function of words and a sum to add to, which a runtime may spell its own way."""
        kind = function.partition("_")[2]
        self._functions.update(dot_products.portable_definitions(kind, lanes))
        return dot_products.function_name(kind, lanes)

    def use_half_function(self, action: str, lanes: int) -> str:
        self._functions.add(half_conversions.portable_definition(action, lanes))
        return half_conversions.function_name(action, lanes)

    def use_texel_bits(self) -> str:
        self.use_half_function("encode", TEXEL_LANES)
        self._functions.add(half_arithmetic.PORTABLE_TEXEL)
        return half_arithmetic.TEXEL

    def use_half_mad(self, lanes: int) -> str:
        self._functions.add(half_arithmetic.portable_definition(lanes))
        return half_arithmetic.function_name(lanes)

    def use_shuffle(self) -> str:
        self._functions.add(waves.portable_shuffle())
        return waves.SHUFFLE

    def use_matrix(self, kind: str) -> str:
        self.use_unrolling()
        self._functions.add(waves.portable_matrix(kind))
        return waves.matrix_name(kind)

    def use_helper(self, name: str) -> None:
        self.helpers.add(name)

    @property
    def sections(self) -> list[list[str]]:
        return [sorted(each) for each in (self._directives, self._typedefs, self._functions)]


def preamble_text(needs: Iterable[Sequence[Sequence[str]]]) -> str:
    """Given the `sections` of each function in a program."""
    merged = (set[str]().union(*parts) for parts in zip(*needs, strict=True))
    return "\n".join(text for section in merged for text in sorted(section)) + "\n"
