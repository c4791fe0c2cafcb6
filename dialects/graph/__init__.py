"""The `graph` dialect: what is computed, as a small set of tensor ops."""

from xdsl.ir import Dialect

from clmlc._common.contents import content_hash
from clmlc.dialects.graph.base import GraphOp
from clmlc.dialects.graph.constant import ConstantOp, DataAttr, constant_array
from clmlc.dialects.graph.host import HostOp, OpaqueType
from clmlc.dialects.graph.ops import (
    PRIMITIVE_OPS,
    BatchNormOp,
    BitcastOp,
    BroadcastOp,
    CastOp,
    ConcatOp,
    ConvolutionOp,
    ConvOp,
    ConvTransposeOp,
    DepthToSpaceOp,
    DequantizeOp,
    ElementwiseOp,
    GatherOp,
    IntegerConvOp,
    IntegerMatmulOp,
    IotaOp,
    LayerNormOp,
    MatmulOp,
    PadOp,
    PoolOp,
    QuantizedMatmulOp,
    QuantizeOp,
    ReduceOp,
    ReshapeOp,
    ResizeBilinearOp,
    ScanOp,
    ScatterOp,
    SizeListOp,
    SliceOp,
    SoftmaxOp,
    TopKOp,
    TransposeOp,
    create_op,
)
from clmlc.dialects.provenance import OriginAttr
from clmlc.dialects.sizes.syntax import SizesAttr

__all__ = [
    "BatchNormOp",
    "BitcastOp",
    "BroadcastOp",
    "CastOp",
    "ConcatOp",
    "ConstantOp",
    "ConvOp",
    "ConvTransposeOp",
    "ConvolutionOp",
    "DataAttr",
    "DepthToSpaceOp",
    "DequantizeOp",
    "ElementwiseOp",
    "GatherOp",
    "Graph",
    "GraphOp",
    "HostOp",
    "IntegerConvOp",
    "IntegerMatmulOp",
    "IotaOp",
    "LayerNormOp",
    "MatmulOp",
    "OpaqueType",
    "PadOp",
    "PoolOp",
    "QuantizeOp",
    "QuantizedMatmulOp",
    "ReduceOp",
    "ReshapeOp",
    "ResizeBilinearOp",
    "ScanOp",
    "ScatterOp",
    "SizeListOp",
    "SliceOp",
    "SoftmaxOp",
    "TopKOp",
    "TransposeOp",
    "constant_array",
    "content_hash",
    "create_op",
]

Graph = Dialect(
    "graph", [ConstantOp, HostOp, *PRIMITIVE_OPS], [DataAttr, OpaqueType, OriginAttr, SizesAttr]
)
