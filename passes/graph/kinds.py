"""Families of graph ops that analyses treat alike."""

from clmlc.dialects import graph
from clmlc.dialects.device import CopyOp

INTEGER_PRODUCTS = (graph.IntegerConvOp, graph.IntegerMatmulOp)
PRODUCTS = (graph.ConvolutionOp, graph.MatmulOp, graph.QuantizedMatmulOp, *INTEGER_PRODUCTS)
MOVEMENTS = (
    graph.BroadcastOp,
    graph.ConcatOp,
    graph.DepthToSpaceOp,
    graph.GatherOp,
    graph.PadOp,
    graph.ReshapeOp,
    graph.SliceOp,
    graph.TransposeOp,
    CopyOp,
)
