"""Prints the peak memory and the time of attention over many tokens.

    python benchmarks/long_attention.py [--tokens 16384] [--target NAME] [FORM...]

Each form has 12 heads of 64 and runs in a process of its own, with a fixed and with a variable
length. It fails if a process takes 1 GB, or if a sample of the rows differs from NumPy's.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx

import clmlc

HEADS, SIZE = 12, 64
LIMIT_BYTES = 10**9
FORMS = {
    "plain": """
        transposed = Transpose<perm = [0, 1, 3, 2]>(k)
        products = MatMul(q, transposed)
        scale = Constant<value_float = 0.125>()
        scores = Mul(products, scale)
        weights = Softmax(scores)
        y = MatMul(weights, v)""",
    "causal": "y = Attention<is_causal = 1>(q, k, v)",
}


def measure(form, tokens, is_variable, target):
    tensor = f"float[1, {HEADS}, {'length' if is_variable else tokens}, {SIZE}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> '
        f"g ({tensor} q, {tensor} k, {tensor} v) => ({tensor} y) {{{FORMS[form]}}}"
    )
    session, random = clmlc.InferenceSession(model, target=target), np.random.default_rng(0)
    for length in (100, tokens) if is_variable else (tokens,):
        q, k, v = random.standard_normal((3, 1, HEADS, length, SIZE), np.float32)
        start = time.perf_counter()
        (y,) = session.run(None, {"q": q, "k": k, "v": v})
        seconds = time.perf_counter() - start
    for row in (0, tokens // 3, tokens - 1):
        seen = slice(row + 1 if form == "causal" else None)
        powers = np.exp(q[:, :, [row]] @ k[:, :, seen].swapaxes(2, 3) / 8)
        expected = powers / powers.sum(-1, keepdims=True) @ v[:, :, seen]
        np.testing.assert_allclose(y[:, :, [row]], expected, atol=1e-4 * np.abs(expected).max())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("forms", nargs="*", default=list(FORMS), metavar="FORM")
    parser.add_argument("--tokens", type=int, default=16384)
    parser.add_argument("--target", default="auto")
    arguments = parser.parse_args()
    print("| Form | Length | Peak, MB | First run, s |\n|---|---|---|---|")
    peaks = []
    for form in arguments.forms:
        for length in ("fixed", "variable"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                given = form, arguments.tokens, length == "variable", arguments.target
                peak, seconds = pool.submit(measure, *given).result()
            print(f"| {form} | {length} | {peak / 1e6:.0f} | {seconds:.1f} |", flush=True)
            peaks.append(peak)
    if max(peaks) >= LIMIT_BYTES:
        sys.exit("the peak is 1 GB or more")


if __name__ == "__main__":
    main()
