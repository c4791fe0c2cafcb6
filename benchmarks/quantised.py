"""Quantises float models with ONNX Runtime's tools, and times clmlc against it on the results.

Such a model differs even from itself across ONNX Runtime's settings. So clmlc is correct when it is
at most 1.5 times as far from the float model as ONNX Runtime is. Timing is as in compare.py.
"""

import argparse
import logging
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from compare import DEFAULT_LENGTH, shared_settings, take_turns
from engines import EngineError, Worker

import clmlc
from clmlc.runtime.devices.selection import describe, select_device
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime, import_onnxruntime
from clmlc.tools.console import exit_status, progress
from clmlc.tools.difference import difference
from clmlc.tools.feeds import random_feeds
from clmlc.tools.tables import format_table

FORMS = ("qoperator", "qdq", "dynamic")
ENGINES = ("clmlc", "onnxruntime")
CALIBRATION_RUNS = 8
MOST_DISTANCE = 1.5
ONLY_ERRORS = 3
PHONE = "adreno-740:fp16"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for form in FORMS:
        parser.add_argument(
            f"--{form}", type=Path, nargs="+", action="extend", default=[], metavar="FLOAT.onnx"
        )
    parser.add_argument("--signed", action="store_true", help="int8 activations, not uint8")
    parser.add_argument("--per-tensor", action="store_true", help="one scale for all channels")
    parser.add_argument("--reduce-range", action="store_true", help="weights of 7 bits")
    parser.add_argument("--folder", type=Path, help="where to keep and reuse the quantised models")
    parser.add_argument("--sizes", action="store_true", help=f"also compile for {PHONE}")
    parser.add_argument("--rounds", type=options.positive, default=10, help="bursts per engine")
    options.add_compile_options(parser)
    arguments = parser.parse_args()
    if not any(getattr(arguments, form) for form in FORMS):
        parser.error(f"give models after any of {', '.join(f'--{form}' for form in FORMS)}")
    return arguments


def make_feeds(inputs, arguments, seed):
    names = {each.name for each in inputs}
    shapes = {name: shape for name, shape in options.shapes_of(arguments).items() if name in names}
    for each in inputs:
        if each.shape and not isinstance(each.shape[0], int) and each.name not in shapes:
            rest = (x if isinstance(x, int) else DEFAULT_LENGTH for x in each.shape[1:])
            shapes[each.name] = (1, *rest)
    return random_feeds(inputs, shapes, seed, DEFAULT_LENGTH)


class Calibration:
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)


def quantised(source, inputs, form, folder, arguments):
    flags = [x for x in ("signed", "per_tensor", "reduce_range") if getattr(arguments, x)]
    path = folder / f"{'_'.join([source.stem, form, *flags])}.onnx"
    if path.exists():
        return path
    import_onnxruntime().set_default_logger_severity(ONLY_ERRORS)
    from onnxruntime import quantization as tools

    progress(f"quantising {source}")
    logging.disable(logging.WARNING)
    weights = {"per_channel": not arguments.per_tensor, "reduce_range": arguments.reduce_range}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        result = Path(scratch, path.name)
        if form == "dynamic":
            tools.quantize_dynamic(source, result, **weights)
        else:
            seeds = range(1, CALIBRATION_RUNS + 1)
            tools.quantize_static(
                source,
                result,
                Calibration(make_feeds(inputs, arguments, seed) for seed in seeds),
                tools.QuantFormat.QDQ if form == "qdq" else tools.QuantFormat.QOperator,
                activation_type=tools.QuantType["QInt8" if arguments.signed else "QUInt8"],
                **weights,
            )
        return result.replace(path)


def measure(source, form, folder, settings, arguments):
    """A row of the table, and the ratio of the times if clmlc is correct."""
    reference = OnnxRuntime(source)
    path = quantised(source, reference.get_inputs(), form, folder, arguments)
    feeds = make_feeds(reference.get_inputs(), arguments, seed=0)
    exact = reference.run(None, feeds)
    del reference
    progress(f"timing {path.name}")
    with ExitStack() as stack:
        try:
            workers = {}
            for name in ENGINES:
                workers[name] = stack.enter_context(closing(Worker(name, path, feeds, settings)))
                workers[name].start()
        except EngineError as error:
            raise clmlc.Error(f"{path.name}: {error}") from error
        seconds = take_turns(workers, arguments.rounds)
    own, peer = (statistics.median(seconds[engine]) * 1e3 for engine in ENGINES)
    own_error, peer_error = (difference(workers[x].outputs, exact).error for x in ENGINES)
    is_correct = own_error <= MOST_DISTANCE * peer_error
    row = [path.stem, f"{own:.2f}", f"{peer:.2f}", f"{own / peer:.2f}"]
    row += [f"{own_error:.1e}{'' if is_correct else ' WRONG'}", f"{peer_error:.1e}"]
    if arguments.sizes:
        row.append(f"{artifact_bytes(path, feeds) / path.stat().st_size:.2f}")
    return row, own / peer if is_correct else None


def artifact_bytes(path, feeds):
    shapes = {name: array.shape for name, array in feeds.items()}
    with tempfile.TemporaryDirectory() as folder:
        clmlc.compile(path, PHONE, shapes=shapes).save(artifact := Path(folder, "model.clmlc"))
        return artifact.stat().st_size


def main():
    arguments = parse_arguments()
    settings = shared_settings(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        results = [
            measure(source, form, folder, settings, arguments)
            for form in FORMS
            for source in getattr(arguments, form)
        ]
    rows, ratios = map(list, zip(*results, strict=True))
    if all(ratios):
        rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    header = ["model", *(f"{x} ms" for x in ENGINES), "ratio", *(f"{x} error" for x in ENGINES)]
    header += ["artifact / file"] if arguments.sizes else []
    print(f"{describe(select_device(arguments.device))}, {settings.threads} threads")
    print(format_table(header, rows, right=header[1:]))
    return 0 if all(ratios) else 1


if __name__ == "__main__":
    sys.exit(exit_status("quantised.py", main))
