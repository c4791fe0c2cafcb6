"""Writes the fixtures that pin a release, with that release's own code.

    git worktree add ../release TAG
    PYTHONPATH=../release/src:test/unit python test/release/pin.py test/fixtures/release-VERSION

It needs ONNX Runtime and an OpenCL driver. First add the release's new ops to `cases.py`, and its
new names to `test/unit/surface.py`. `vocabulary.py` and `write_tuning` import private modules at
their paths in 0.1.0, so point them at the new release's. An existing folder is refused.
"""

import json
import os
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from cases import all_cases
from onnx_text import normal, parse
from support import reference_outputs
from surface import describe
from vocabulary import vocabulary

import clmlc
from clmlc import pipelines
from clmlc.target import named_target
from clmlc.tools.cli import main as clmlc_command
from clmlc.tools.opt import main as opt_command


def write_json(path, data):
    path.write_text(json.dumps(data, indent=1) + "\n")


def write_runs(folder, runs):
    for number, (feeds, outputs) in enumerate(runs):
        np.savez_compressed(folder / f"inputs-{number}.npz", **feeds)
        np.savez_compressed(folder / f"expected-{number}.npz", *outputs)


def write_case(case, folder, scratch):
    folder.mkdir()
    write_runs(folder, case.runs)
    if isinstance(case.source, str):
        source = scratch / "source.mlir"
        source.write_text(case.source)
    else:
        source = scratch / "source.onnx"
        onnx.save(case.source, source)
    keywords = dict(case.keywords)
    if case.levels:
        source, keywords = write_levels(case, source, folder), {}
    clmlc.compile(source, **keywords).save(folder / "model.clmlc")


def write_levels(case, source, folder):
    """Returns the last file that it wrote."""
    last = folder / "source.mlir"
    assert opt_command([str(source), "-o", str(last)]) == 0
    ir = pipelines.load_ir(last)
    keywords = dict(case.keywords)
    if isinstance(keywords.get("target"), str):
        keywords["target"] = named_target(keywords["target"])
    for each in pipelines.passes_for(ir, "opencl", pipelines.Options(**keywords)):
        pipelines.run(ir, [replace(each, **case.passes.get(each.name, {}))])
        if each.name == "finish-level" and pipelines.level_of(ir) in case.levels:
            pipelines.save_ir(ir, last := folder / f"{pipelines.level_of(ir)}.mlir")
        if each.name in case.levels:
            pipelines.save_ir(ir, folder / f"after-{each.name}.mlir")
    return last


def write_reports(artifact, feeds, root):
    """A dump and a profile of one run."""
    words = ["profile", artifact, "--inputs", feeds, "--runs", "1", "--dump", root / "dump"]
    assert clmlc_command([*map(str, words), "-o", str(root / "profile.json")]) == 0


def write_tuning(folder, scratch):
    """Records as `clmlc tune` stores them, if the scheduler's second choice wins."""
    from clmlc.dialects.compute.printing import schedule_text
    from clmlc.options import options_for
    from clmlc.passes.compute.schedule import candidates
    from clmlc.runtime.devices import select_device
    from clmlc.tools.tuning.model import TunableModel, import_for
    from clmlc.tuning_records import Record, RecordFile

    folder.mkdir()
    model = parse("g (float[24,32] x) => (float[24,48] y) { y = MatMul (x, w) }", w=normal(32, 48))
    onnx.save(model, folder / "model.onnx")
    feeds = {"x": normal(24, 32)}
    write_runs(folder, [(feeds, reference_outputs(model, feeds))])
    for target in ("cpu", "gpu", "adreno-740"):
        ir = import_for(folder / "model.onnx", feeds, {"x": (24, 32)})
        options = options_for(target, None, "fp32", clml_version=0)
        ((key, tunable),) = TunableModel(ir, options).tunables.items()
        (problem,) = tunable.problems
        other = next(each for each in candidates(problem) if each != tunable.schedules[0])
        file = RecordFile(folder / f"{target}.json", RecordFile.of(select_device()).device)
        file.add({key: Record((schedule_text(other),), 1.25)})


def main(root):
    warnings.simplefilter("ignore", clmlc.HostFallbackWarning)
    (root / "cases").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["CLMLC_TUNING_DIR"] = name
        for case_name, case in all_cases().items():
            print(case_name, file=sys.stderr)
            write_case(case, root / "cases" / case_name, scratch)
        dumped = root / "cases" / "int4"
        write_reports(dumped / "model.clmlc", dumped / "inputs-0.npz", root)
        write_tuning(root / "tuning", scratch)
        (root / "surface.txt").write_text("".join(f"{fact}\n" for fact in describe(root, scratch)))
    write_json(root / "vocabulary.json", vocabulary())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
