"""What a plan needs of a device, and which of several plans suits a device best."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from clmlc.runtime.plan import Call, Launch, Plan
from clmlc.target import Target


@dataclass(frozen=True)
class Capabilities:
    """The facts about a device that the choice of a variant rests on."""

    kind: str
    identification: str
    """Name, version and vendor, in lower case."""
    vector_lanes: int
    features: frozenset[str]
    max_work_group: int
    max_image_width: int
    max_image_height: int


def plans_within(plan: Plan) -> Iterator[Plan]:
    """Every body inside `plan`, innermost first, and then `plan` itself."""
    for step in plan.steps:
        if isinstance(step, Call):
            for body in step.bodies:
                yield from plans_within(body)
    yield plan


def shortfalls(plan: Plan, device: Capabilities) -> list[str]:
    """What `plan` needs and the device lacks."""
    plans = list(plans_within(plan))
    needed = {feature for part in plans for feature in part.features}
    lacking = sorted(needed - device.features)
    launches = [step for part in plans for step in part.steps if isinstance(step, Launch)]
    work_group = max((prod(launch.local_size) for launch in launches), default=1)
    if work_group > device.max_work_group:
        lacking.append(f"work-groups of {work_group} (its limit is {device.max_work_group})")
    images = [tensor.texture for part in plans for tensor in part.tensors if tensor.texture]
    width = max((image.width for image in images), default=0)
    height = max((image.height for image in images), default=0)
    too_large = width > device.max_image_width or height > device.max_image_height
    if too_large and "images" not in lacking:
        limit = f"{device.max_image_width}x{device.max_image_height}"
        lacking.append(f"images of {width}x{height} (its limit is {limit})")
    return lacking


def suitability(target: Target, device: Capabilities) -> int:
    """Higher is better. The C runner scores alike; docs/artifact.md has the rule."""
    if target.kind != device.kind:
        return 0
    if target.kind == "cpu":
        return 8 + 4 * (target.vector_lanes == device.vector_lanes) + (target.name == "cpu")
    family, _, model = target.name.partition("-")
    if family != "gpu" and family in device.identification:
        return 12 + 2 * (model != "" and model in device.identification)
    return 8 + (target.name == "gpu")
