"""Replaces graph ops with compute kernels, one or a few for each op."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.ir import Operation

from clmlc.dialects import graph
from clmlc.dialects.compute.body import Body
from clmlc.dialects.device import CopyOp
from clmlc.dialects.numerics import NEED, Inexact, allows
from clmlc.lowering.to_compute import integers, low_bit, maps, quantisers, reductions, windows
from clmlc.lowering.to_compute.exactness import Exactness
from clmlc.lowering.to_compute.nests import Nests
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, Node
from clmlc.passes.compute.metadata import Metadata

_LOWERINGS: dict[type[Operation], Callable[..., None]] = {
    CopyOp: maps.broadcast,
    graph.BitcastOp: maps.bitcast,
    graph.BroadcastOp: maps.broadcast,
    graph.CastOp: maps.cast,
    graph.ConcatOp: maps.concat,
    graph.ElementwiseOp: maps.elementwise,
    graph.GatherOp: maps.gather,
    graph.IotaOp: maps.iota,
    graph.PadOp: maps.pad,
    graph.ReshapeOp: maps.reshape,
    graph.SizeListOp: maps.size_list,
    graph.SliceOp: maps.slice_,
    graph.TransposeOp: maps.transpose,
    graph.QuantizeOp: quantisers.quantize,
    graph.DequantizeOp: quantisers.dequantize,
    graph.IntegerConvOp: integers.conv,
    graph.IntegerMatmulOp: integers.matmul,
    graph.LayerNormOp: reductions.layer_norm,
    graph.MatmulOp: reductions.matmul,
    graph.QuantizedMatmulOp: low_bit.quantized_matmul,
    graph.ReduceOp: reductions.reduce,
    graph.SoftmaxOp: reductions.softmax,
    graph.ConvOp: windows.conv,
    graph.ConvTransposeOp: windows.conv_transpose,
    graph.PoolOp: windows.pool,
}


@dataclass(frozen=True)
class ConvertGraphToCompute(DataflowPass):
    """Writes each graph op as loop nests over a formula. Scan, scatter and topk stay."""

    name = "convert-graph-to-compute"

    def transform(self, flow: Dataflow) -> None:
        steps: list[Node | Operation] = []
        for step in flow.steps:
            if isinstance(step, Node) or type(step) not in _LOWERINGS:
                steps.append(step)
            else:
                steps += _lower(flow, step)
        flow.steps = steps


def _lower(flow: Dataflow, op: Operation) -> list[Node]:
    result, metadata = flow.tensor(op.results[0]), _metadata(op)
    nests = Nests(metadata, flow.target, may_invert=allows(op, Inexact.RECIPROCAL))
    if result.size == 0:
        nests.nodes.append(Node(Body(()), [result], metadata))
    else:
        primitive = op.primitive if isinstance(op, graph.GraphOp) else None
        _LOWERINGS[type(op)](nests, primitive, result, *map(flow.tensor, op.operands))
    exactness = Exactness(op)
    for node in nests.nodes:
        if exactness.changes_anything:
            node.body = Body(tuple(stage.rewritten(exactness) for stage in node.body.stages))
        node.link()
    # A constant that became a number in a formula has only the kernel left to carry its attributes.
    folded = [
        replace(_metadata(tensor.constant), nodes=())
        for tensor in map(flow.tensor, op.operands)
        if tensor.constant is not None and not any(node in tensor.users for node in nests.nodes)
    ]
    for node in nests.nodes if folded else ():
        node.metadata = Metadata.merged([*folded, node.metadata])
    return nests.nodes


def _metadata(op: Operation) -> Metadata:
    """Without the notes of the earlier passes, which have been acted on by now."""
    whole = Metadata.of(op)
    notes = ("device.", NEED)
    kept = {name: x for name, x in whole.attributes.items() if not name.startswith(notes)}
    return replace(whole, attributes=kept)
