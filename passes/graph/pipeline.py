"""The graph stage."""

from xdsl.passes import ModulePass

from clmlc.passes.graph.canonicalize import Canonicalize
from clmlc.passes.graph.commute_resampling import CommuteResampling
from clmlc.passes.graph.decompose import Decompose
from clmlc.passes.graph.deduplicate import Deduplicate
from clmlc.passes.graph.fold_affine import FoldBatchNorm, FoldScales
from clmlc.passes.graph.fold_constants import FoldConstants
from clmlc.passes.graph.fold_padding import FoldPadding
from clmlc.passes.graph.merge_products import MergeProducts
from clmlc.passes.graph.quantised.keep_bytes import KeepBytes
from clmlc.passes.graph.quantised.signs import ChooseSigns
from clmlc.passes.graph.reciprocals import MultiplyByReciprocal
from clmlc.passes.graph.recognize_layer_norm import RecognizeLayerNorm
from clmlc.passes.graph.sensitivity.mark import MarkSensitive
from clmlc.passes.graph.stabilize_log_sum import StabilizeLogSum


def graph_passes(strict: bool = False) -> list[ModulePass]:
    """Simplifies an imported module. The ops that backends match on stay named."""
    return [
        *([MarkSensitive(strict=True)] if strict else []),
        Canonicalize(),
        KeepBytes(),
        FoldConstants(),
        Deduplicate(),
        RecognizeLayerNorm(),
        StabilizeLogSum(),
        FoldPadding(),
        MarkSensitive(),
        FoldScales(),
        MultiplyByReciprocal(),
    ]


def late_graph_passes() -> list[ModulePass]:
    """For after backends have taken their ops: leaves only those that become loop nests."""
    return [
        FoldBatchNorm(),
        CommuteResampling(),
        Decompose(),
        FoldScales(),
        MergeProducts(),
        ChooseSigns(),
    ]
