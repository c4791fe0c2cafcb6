"""Matrix products and determinants."""

from collections.abc import Callable

from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.indices import take_along, top_indices
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()

MAX_DETERMINANT_ORDER = 64


@OPERATORS.define("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return product(a, b)


def product(
    a: Tensor, b: Tensor, multiply: Callable[[Tensor, Tensor], Tensor] = Tensor.__matmul__
) -> Tensor:
    """NumPy's `matmul`, which takes vectors too."""
    require(a.rank and b.rank, "the operands cannot be scalars")
    result = multiply(a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b)
    return result.squeeze(*(axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1))


@OPERATORS.define("Gemm")
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    require(b.rank == 2 and (a.rank == 2 or node.opset >= 29), "A and B must be matrices")
    a = a.move_axis(-1, -2) if node.flag("transA") and a.rank > 1 else a
    b = b.transpose(1, 0) if node.flag("transB") else b
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    if alpha != 1 and a.dtype.itemsize == 2 and a.is_float:
        # The product alone may overflow half where the scaled one does not.
        result = product(a.widen(), b.widen())
    else:
        result = product(a, b)
    if not a.is_float and not (alpha.is_integer() and beta.is_integer()):
        result = result.cast("float64")
    if alpha != 1:
        result *= alpha
    if c is not None and beta != 0:
        c.broadcast(result.shape)  # Refuses a C that is larger than the product.
        result += c.cast(result.dtype) if beta == 1 else c.cast(result.dtype) * beta
    return result.cast(a.dtype)


@OPERATORS.define("Det", widen=True, note=f"up to {MAX_DETERMINANT_ORDER} rows")
def determinant(node: Node, x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting."""
    require(x.rank >= 2 and x.shape[-1] == x.shape[-2], "the matrices must be square")
    if x.shape[-1] > MAX_DETERMINANT_ORDER:
        raise Unsupported(f"it has {x.shape[-1]} rows, and the limit is {MAX_DETERMINANT_ORDER}")
    result = node.builder.full((*x.shape[:-2], 1, 1), 1, x.dtype)
    while x.shape[-1]:
        chosen = top_indices(abs(x.slice(-1, 0, 1)), -2, 1, largest=True)
        rows = node.builder.positions(x.shape, -2)
        swapped = rows.eq(0).select(chosen, rows.eq(chosen).select(0, rows))
        x = take_along(x, swapped.broadcast(x.shape), -2)
        top, rest = x.slice(-2, 0, 1), x.slice(-2, 1)
        pivot = top.slice(-1, 0, 1)
        result *= chosen.eq(0).select(pivot, -pivot)
        x = rest.slice(-1, 1) - rest.slice(-1, 0, 1) / pivot.eq(0).select(1, pivot) * top.slice(
            -1, 1
        )
    return result.squeeze(-2, -1)
