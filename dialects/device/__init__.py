"""The device dialect: where ops run and where tensors live."""

from xdsl.ir import Dialect

from clmlc.dialects.device.ops import CallOp, CopyOp
from clmlc.dialects.device.placement import (
    BUFFER,
    DEFAULT_DEVICE,
    SCOPES,
    TEXTURE,
    TEXTURE_NHWC,
    TEXTURE_WEIGHT,
    Placement,
    PlacementAttr,
    block_of,
    is_texture,
    placed,
    placement_of,
    scope_of,
    stored_shape,
    texture_size,
    texture_split,
    with_placement,
    without_placement,
    written_placement,
)
from clmlc.dialects.device.regions import (
    backend_of,
    min_version_of,
    region_constants_of,
    region_graph_of,
)
from clmlc.dialects.device.target import (
    TargetAttr,
    precision_of,
    set_precision,
    set_target,
    target_of,
)

Device = Dialect("device", [CopyOp, CallOp], [PlacementAttr, TargetAttr])

__all__ = [
    "BUFFER",
    "DEFAULT_DEVICE",
    "SCOPES",
    "TEXTURE",
    "TEXTURE_NHWC",
    "TEXTURE_WEIGHT",
    "CallOp",
    "CopyOp",
    "Device",
    "Placement",
    "PlacementAttr",
    "TargetAttr",
    "backend_of",
    "block_of",
    "is_texture",
    "min_version_of",
    "placed",
    "placement_of",
    "precision_of",
    "region_constants_of",
    "region_graph_of",
    "scope_of",
    "set_precision",
    "set_target",
    "stored_shape",
    "target_of",
    "texture_size",
    "texture_split",
    "with_placement",
    "without_placement",
    "written_placement",
]
