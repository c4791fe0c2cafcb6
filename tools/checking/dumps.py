"""Checks of dumps: one against another, or each region against a rerun of it."""

from pathlib import Path
from typing import Any

from clmlc.errors import Error
from clmlc.runtime.devices.selection import describe
from clmlc.tools.checking.divergence import Comparison, Trail, against
from clmlc.tools.checking.findings import Findings
from clmlc.tools.difference import HALF_TOLERANCE
from clmlc.tools.dump import Dump, DumpedRegion, read_dump
from clmlc.tools.session_protocol import Stepper
from clmlc.tools.sessions import choose_device, session_on


def compare_dumps(
    folder: Path, reference_folder: Path, region: str | None, tolerance: float | None
) -> Findings:
    """Tensors are matched by ONNX name, so the dumps may be of different targets."""
    dump, reference = read_dump(folder), read_dump(reference_folder)
    expected = {
        name: each.tensors[index]
        for each in reference.regions
        for index, name in each.value_names.items()
        if name and index in each.tensors
    }
    judge = against(expected, _tolerance(tolerance, dump, reference))
    findings = Findings(str(folder), str(reference_folder), {})
    for each in _chosen(dump, region):
        for index, value in zip(each.input_numbers, each.inputs, strict=True):
            name = each.value_names[index]
            if found := judge(name, value):
                findings.steps.append(Comparison(name, f"input of {each.name}", "", (), found))
        trail = Trail(each.steps, each.value_names, judge)
        for number in range(len(each.steps)):
            trail.after_step(number, each.backend, each.tensors.get)
        _add(findings, trail, {each.value_names[index] for index in each.output_numbers})
    if not findings.outputs:
        raise Error(f"{folder} and {reference_folder} have no output of a region in common")
    return findings


def rerun_dump(
    folder: Path, device: str | int | None, region: str | None, tolerance: float | None
) -> Findings:
    """Runs each region alone, from the inputs in the dump."""
    dump = read_dump(folder)
    chosen, facts = choose_device(device)
    findings = Findings(describe(facts), f"{folder}, from {dump.device}", {})
    for each in _chosen(dump, region):
        with session_on(chosen, each.stem.with_suffix(".clmlc")) as session:
            _rerun(session.stepper({}), each, _tolerance(tolerance, dump), findings)
    return findings


def _rerun(
    executable: Stepper, region: DumpedRegion, tolerance: float | None, findings: Findings
) -> None:
    plan = executable.plan
    if [each.inputs for each in plan.regions] != [region.input_numbers]:
        raise Error(f"the files of {region.stem} belong to different dumps")
    # A tensor without a name may be scratch space, which need not come out the same.
    names = {index: name for index, name in region.value_names.items() if name}
    for position, index in enumerate(region.output_numbers):
        names.setdefault(index, f"output {position} of {region.name}")
    expected: dict[str, Any] = {name: region.tensors[index] for index, name in names.items()}
    trail = Trail(region.steps, names, against(expected, tolerance))
    for index, value in zip(region.input_numbers, region.inputs, strict=True):
        tensor = plan.tensors[index]
        if tensor.storage != "host" and getattr(value, "shape", None) != tensor.shape:
            raise Error(f"{region.stem}.npz: input {tensor.name!r} must have shape {tensor.shape}")
        if tensor.storage != "constant":
            executable.write(index, value)
    for number in range(len(plan.steps)):
        executable.run_step(number)
        trail.after_step(number, region.backend, executable.read)
    _add(findings, trail, {names[index] for index in region.output_numbers})


def _add(findings: Findings, trail: Trail, outputs: set[str]) -> None:
    findings.steps += trail.comparisons
    for each in trail.comparisons:
        if each.value in outputs:
            findings.outputs[each.value] = each.difference


def _chosen(dump: Dump, name: str | None) -> list[DumpedRegion]:
    regions = [each for each in dump.regions if name in (None, each.name, each.stem.name)]
    if name is not None and not regions:
        known = ", ".join(each.name for each in dump.regions)
        raise Error(f"the dump has no region {name!r}; it has {known}")
    return regions


def _tolerance(given: float | None, *dumps: Dump) -> float | None:
    has_halves = any(dump.precision != "fp32" for dump in dumps)
    return HALF_TOLERANCE if given is None and has_halves else given
