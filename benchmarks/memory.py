"""Prints the memory that activations and weights take.

    python benchmarks/memory.py MODEL.onnx... [--target NAME]
    python benchmarks/memory.py --layers 6 [--width 4096]

The first gives each model's arena beside the least that its order of steps allows. Nothing is run,
so the figures do not depend on the machine. Variable dimensions are taken as 1, but for the second
one of an input, which is taken as 128.

The second runs square layers at several batch sizes in one session, and gives the peak resident
memory of the process. It fails if that is over twice the weights plus 400 MiB, or an output is off.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

import clmlc
from clmlc.runtime.plan import Launch

MIB = 1 << 20
BATCHES = (1, 2, 3, 8, 40)
ALLOWANCE = 400 * MIB


def input_shapes(model):
    known = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: tuple(
            dim.dim_value if dim.dim_value > 0 else 128 if axis == 1 else 1
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        )
        for value in model.graph.input
        if value.name not in known
    }


def reads_and_writes(step):
    if isinstance(step, Launch):
        return step.arguments[: step.reads], step.arguments[step.reads :]
    return step.inputs, step.outputs


def live_peak(plan):
    """The most arena bytes that one step needs, counting what earlier steps left for later ones."""
    accesses = [*map(reads_and_writes, plan.steps), ([port.tensor for port in plan.outputs], [])]
    first, last, written_at = {}, {}, {}
    for position, (reads, writes) in enumerate(accesses):
        for number in (*reads, *writes):
            tensor = plan.tensors[number]
            if tensor.storage == "arena" and tensor.nbytes:
                if number in writes:
                    written_at[tensor.offset] = number
                owner = written_at[tensor.offset]  # Not `number`, if that is a view.
                first.setdefault(owner, position)
                last[owner] = position
    return max(
        sum(plan.tensors[each].nbytes for each in first if first[each] <= position <= last[each])
        for position in range(len(accesses))
    )


def save_layers(folder, layers, width):
    """MatMul and transposed Gemm in turn, with an input and its result."""
    random = np.random.default_rng(0)
    rows = f"float[batch, {width}]"
    nodes = " ".join(
        f"x{i + 1} = {'Gemm<transB = 1>' if i % 2 else 'MatMul'}(x{i}, w{i})" for i in range(layers)
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 19]> g ({rows} x0) => ({rows} x{layers}) {{{nodes}}}'
    )
    x = y = random.standard_normal((max(BATCHES), width), np.float32)
    for i in range(layers):
        weights = (random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5
        model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(weights, f"w{i}"))
        y = y @ (weights.T if i % 2 else weights)
    np.savez(folder / "values.npz", x=x, y=y)
    if layers * weights.nbytes < onnx.checker.MAXIMUM_PROTOBUF:
        onnx.save(model, folder / "inside.onnx")
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="weights.bin")


def run_layers(folder, form, environment):
    """The peak bytes, less the caller's copy of the model, and the processor's seconds."""
    os.environ.update(environment)
    path = folder / ("external.onnx" if form == "external data" else "inside.onnx")
    read = {"bytes": Path.read_bytes, "ModelProto": onnx.load}.get(form)
    model, values = read(path) if read else path, np.load(folder / "values.npz")
    with clmlc.InferenceSession(model) as session:
        for batch in BATCHES:
            (y,) = session.run(None, {"x0": values["x"][:batch]})
            np.testing.assert_allclose(y, values["y"][:batch], atol=1e-3)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak - (path.stat().st_size if read else 0), usage.ru_utime + usage.ru_stime


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_peaks(folder, layers, width):
    weights = layers * width * width * 4
    in_new_process(save_layers, folder, layers, width)
    cases = [("external data", cache) for cache in ("empty", "warm", "off")]
    if (folder / "inside.onnx").exists():
        cases += [(form, "off") for form in ("one file", "bytes", "ModelProto")]
    print(f"Weights: {weights / MIB:.0f} MiB\n")
    print("| Model as | Cache | Peak, MiB | CPU, s | Cache, MiB |\n|---|---|---|---|---|")
    peaks = []
    for form, cache in cases:
        environment = {
            "CLMLC_CACHE_DIR": str(folder / "cache"),
            "POCL_CACHE_DIR": str(folder / ("pocl-off" if cache == "off" else "pocl")),
            "CLMLC_CACHE_MIB": "0" if cache == "off" else "65536",
        }
        peak, seconds = in_new_process(run_layers, folder, form, environment)
        stored = sum(entry.stat().st_size for entry in (folder / "cache").iterdir())
        size = "-" if cache == "off" else f"{stored / MIB:.0f}"
        print(f"| {form} | {cache} | {peak / MIB:.0f} | {seconds:.1f} | {size} |", flush=True)
        peaks.append(peak)
    if max(peaks) > 2 * weights + ALLOWANCE:
        sys.exit(f"the peak is over {(2 * weights + ALLOWANCE) / MIB:.0f} MiB")


def print_arenas(models, target):
    print("| Model | Arena, MiB | Live peak, MiB | Ratio |\n|---|---|---|---|")
    for path in models:
        shapes = input_shapes(onnx.load(path, load_external_data=False))
        plan = clmlc.compile(path, target=target, shapes=shapes).variants[0].plan
        arena, peak = max(plan.arena_bytes, plan.arena_bytes_with_images), live_peak(plan)
        ratio = f"{arena / peak:.2f}" if peak else "-"
        print(f"| {path.stem} | {arena / MIB:.2f} | {peak / MIB:.2f} | {ratio} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--layers", type=int)
    parser.add_argument("--width", type=int, default=4096)
    arguments = parser.parse_args()
    if bool(arguments.models) == bool(arguments.layers):
        parser.error("give either models or --layers")
    if arguments.models:
        print_arenas(arguments.models, arguments.target)
    else:
        with tempfile.TemporaryDirectory() as folder:
            print_peaks(Path(folder), arguments.layers, arguments.width)


if __name__ == "__main__":
    main()
