"""Writes the fixtures that pin a release, with that release's own code.

    PYTHONPATH=test/unit python test/release/pin.py test/fixtures/release-VERSION

It needs ONNX Runtime and an OpenCL driver. First put what the release adds in `cases.py`, and its
new names in `test/unit/surface.py`. An existing folder is refused.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from cases import all_cases
from onnx_text import normal, parse
from support import reference_outputs
from surface import describe
from vocabulary import vocabulary

import clmlc
from clmlc import pipelines
from clmlc._compiling.options import options_for
from clmlc._compiling.tuning_records import Record, RecordFile
from clmlc._ir.levels import FinishLevel
from clmlc.dialects.compute.printing import schedule_text
from clmlc.passes.compute.schedule import candidates
from clmlc.runtime.devices.selection import select_device
from clmlc.tools.cli import main as clmlc_command
from clmlc.tools.opt import main as opt_command
from clmlc.tools.tuning.model import TunableModel, import_for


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
        assert opt_command([str(source), "-o", str(folder / "source.mlir")]) == 0
    else:
        source = scratch / "source.onnx"
        onnx.save(case.source, source)
    finish = FinishLevel.apply

    def finish_and_save(self, ctx, ir):
        finish(self, ctx, ir)
        path = folder / f"{self.level}.mlir"
        if self.level in case.levels and not path.exists():  # The first variant is the widest.
            pipelines.save_ir(ir, path)

    with mock.patch.object(FinishLevel, "apply", finish_and_save):
        clmlc.compile(source, **case.keywords).save(folder / "model.clmlc")
    if "compute" in case.levels:  # Compiling does not finish the last level.
        ir = pipelines.load_ir(folder / "compute.mlir")
        pipelines.lower(ir, "opencl")
        pipelines.save_ir(ir, folder / "opencl.mlir")


def write_reports(artifact, feeds, root):
    """A dump and a profile of one run."""
    words = ["profile", artifact, "--inputs", feeds, "--runs", "1", "--dump", root / "dump"]
    assert clmlc_command([*map(str, words), "-o", str(root / "profile.json")]) == 0


def write_tuning(folder, scratch):
    """Records as `clmlc tune` stores them, if the scheduler's second choice wins."""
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
        os.environ.update(CLMLC_TUNING_DIR=name, CLMLC_CACHE_MIB="0")
        for case_name, case in all_cases().items():
            print(case_name, file=sys.stderr)
            write_case(case, root / "cases" / case_name, scratch)
        dumped = root / "cases" / "int4"
        write_reports(dumped / "model.clmlc", dumped / "inputs-0.npz", root)
        write_tuning(root / "tuning", scratch)
        (root / "surface.txt").write_text("".join(f"{fact}\n" for fact in describe(scratch)))
    write_json(root / "vocabulary.json", vocabulary())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
