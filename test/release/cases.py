"""The programs that the latest release's fixtures are made from, with results from ONNX Runtime or
NumPy. They hold what that release added, since the fixtures of earlier ones stay."""

import math
from dataclasses import dataclass, replace

import numpy as np
from decoders import decoder, fed_back, step_inputs
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_text import normal, parse
from support import reference_outputs

from clmlc.operators import define
from clmlc.pipelines import LEVELS
from clmlc.target import NAMED_TARGETS


@dataclass
class Case:
    source: object
    """An ONNX model, or IR as text."""
    runs: list
    """Pairs of feeds and expected outputs, for one session."""
    keywords: dict
    """For `clmlc.compile`."""
    levels: tuple = LEVELS
    """Those at which its IR is stored."""


def onnx_case(model, feeds, levels=LEVELS, **keywords):
    for node in model.graph.node:
        node.name = node.output[0]
    return Case(model, [(each, reference_outputs(model, each)) for each in feeds], keywords, levels)


def functions():
    """The exact forms of functions, and dot products of words."""
    a, b = np.random.default_rng(0).uniform(0.1, 0.9, (2, 1, 4)).astype(np.float32)
    rng = np.random.default_rng(1)
    ranges = {"u": (0, 256), "s": (-64, 64), "small": (0, 128), "nibbles": (0, 16)}
    codes = {name: rng.integers(*span, (1, 4, 4)) for name, span in ranges.items()}
    words = {name: x.astype(np.uint8).view(np.int32)[..., 0] for name, x in codes.items()}
    halves = words["s"].view(np.int16).reshape(1, 4, 2).astype(np.int32)

    def dot(left):
        return (codes[left] * codes["s"]).sum(-1)

    floats = [
        *((f"{kind}_mul", ["a", "b"], a * b) for kind in ("exact", "direct", "half")),
        *((f"exact_{name}", ["a"], getattr(np, name)(a)) for name in ("sqrt", "exp", "tanh")),
        ("exact_div", ["a", "b"], a / b),
        ("exact_sigmoid", ["a"], 1 / (1 + np.exp(-a))),
        ("exact_erf", ["a"], np.float32([[math.erf(each) for each in a.flat]])),
    ]
    integers = [
        ("dot4_us", ["u", "s"], dot("u")),
        ("dot4_pairs", ["u", "s"], dot("u")),
        ("dot4_ss", ["s", "s"], dot("s")),
        ("dot4_small", ["small", "s"], dot("small")),
        ("dot2_halves", ["s", "s"], (halves * halves).sum(-1)),
        ("dot32_nibbles", ["nibbles"] * 8 + ["s"] * 8, 8 * dot("nibbles")),
    ]
    arrays = feeds = {"a": a, "b": b, **words}
    lines, outputs = [], {}
    for group, dtype, rows in (("floats", np.float32, floats), ("integers", np.int32, integers)):
        arrays = arrays | {name: result.astype(dtype) for name, _, result in rows}
        names = [name for name, _, _ in rows]
        arrays[group] = outputs[group] = np.concatenate([arrays[name] for name in names])
        lines += [_op(name, f"elementwise {name}", given, "", arrays) for name, given, _ in rows]
        lines.append(_op(group, "concat", names, "axis 0", arrays))
    return Case(_main(feeds, lines, outputs), [(feeds, list(outputs.values()))], {"target": "cpu"})


def handwritten():
    """A function that the pipeline replaces with a helper, and a note on a fixed size."""
    text = """builtin.module attributes {graph.fixed_sizes = ["node 'squash' fixes n at 4"]} {
    opencl.kernel @squash(%x: !opencl.buffer<f32, read>, %y: !opencl.buffer<f32, write>)
        work_group [4] {
      %i = opencl.id global[0] : i32
      %value = opencl.load %x[%i] : f32
      %share = opencl.apply exact_sigmoid %value : f32
      opencl.store %y[%i], %share
    }
    func.func @main(%x: tensor<4xf32> {graph.name = "x"}) -> (tensor<4xf32> {graph.name = "y"}) {
      %y = opencl.allocate : tensor<4xf32>
      opencl.launch @squash grid [4] reads(%x) writes(%y) flops 4 from Sigmoid "squash"
      func.return %y : tensor<4xf32>
    }}"""
    return Case(text, [({"x": normal(4)}, [1 / (1 + np.exp(-normal(4)))])], {}, ())


def quantised():
    """Integer products, on a target with features, quirks and rates."""
    rng = np.random.default_rng(0)
    model = parse(
        """g (float[1,8,4,4] x) => (int32[1,4,2,2] image, int32[1,8,4,8] rows, float[1,8,4,4] y) {
          q = QuantizeLinear (x, scale, zero)
          image = ConvInteger (q, filters, zero)
          rows = MatMulInteger (q, matrix, zero)
          y = DequantizeLinear (q, scale, zero)
        }""",
        opset=21,
        scale=np.float32(1 / 32),
        zero=np.uint8(120),
        filters=rng.integers(-127, 128, (4, 8, 3, 3), np.int8),
        matrix=rng.integers(-127, 128, (4, 8), np.int8),
    )
    feeds = {"x": normal(1, 8, 4, 4)}
    cpu = NAMED_TARGETS["cpu"]
    rates = replace(cpu.rates, straggling=0.25, max_tile_vectors=4)
    target = replace(cpu, features=("dot4_us",), quirks=("a_later_one",), rates=rates)
    # Without VNNI, ONNX Runtime's products of bytes saturate.
    return Case(model, [(feeds, ReferenceEvaluator(model).run(None, feeds))], {"target": target})


def ranges():
    """A variable size that is a value, and has a guard."""
    model = parse(
        """g (float[n,m] x) => (float[k,2] y, int64[2] shape) {
          sum = Add (x, bias)
          y = Reshape (sum, pairs)
          shape = Shape (y)
        }""",
        bias=normal(3),
        pairs=[-1, 2],
    )
    runs = [{"x": normal(rows, 3)} for rows in (2, 8)]
    return onnx_case(model, runs, target="cpu", shapes={"x": "2..8x3"})


def control():
    """Branches, loops and sizes that come from data, with random numbers and a detector's end."""
    model = parse(
        """g (float[6] x, int64 trips, float[1,6,4] boxes)
            => (float[k] y, bool[2] drawn, int64[b,3] best) {
          positive = Greater (x, zero)
          kept = Compress (x, positive)
          looped = Loop (trips, , kept) <body = body (int64 i, bool go, float[k] s)
              => (bool on, float[k] t) { on = Identity (go)  t = Mul (s, kept) }>
          many = Greater (trips, two)
          y = If (many) <then_branch = yes () => (float[k] u) { u = Neg (looped) },
                         else_branch = no () => (float[k] v) { v = Add (looped, x) }>
          noise = RandomUniform <shape = [2], low = -2.0, high = -1.0> ()
          drawn = Less (noise, zero)
          scores = Reshape (x, classes)
          best = NonMaxSuppression (boxes, scores, most, overlap)
        }""",
        zero=np.float32(0),
        two=2,
        classes=[1, 1, 6],
        most=[4],
        overlap=np.float32([0.1]),
    )
    boxes = np.abs(normal(1, 6, 4))
    runs = [
        {"x": x, "trips": np.array(trips), "boxes": boxes}
        for x, trips in ((normal(6), 3), (np.abs(normal(6)), 1))
    ]
    return onnx_case(model, runs, target="cpu")


def state():
    """Caches that are set to two positions, and then grow in place."""
    model = decoder(grouped=False)
    (_, key, value), *steps = fed_back(lambda feeds: reference_outputs(model, feeds), (2, 1, 1))
    runs = [(step_inputs(start, 1), step[:1]) for start, step in enumerate(steps, 2)]
    runs[0][0].update(past_key=key, past_value=value)
    shapes = {"input_ids": "1x1", "attention_mask": "1x1..8"}
    return Case(model, runs, {"target": "cpu", "state": "auto", "shapes": shapes})


@define("Reverse", domain="com.example")
def _reverse(node, x):
    source = """__kernel void reverse(__global const float *x, __global const int *sizes,
                                      __global float *y) {
      y[get_global_id(0)] = x[sizes[0] - 1 - get_global_id(0)];
    }"""
    (y,) = node.kernel(source, "reverse", [x], [x], grid=x.shape, sizes=x.shape)
    return y


def custom():
    """A user's kernel, which must run without its definition."""
    model = parse("g (float[5] x) => (float[5] y) { y = com.example.Reverse (x) }")
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    return Case(model, [({"x": normal(5)}, [normal(5)[::-1]])], {"target": "cpu"})


def halves():
    """Products in half arithmetic, on textures."""
    model = parse("g (float[1,16,4,4] x) => (y) { y = Conv (x, w) }", w=normal(8, 16, 1, 1) / 4)
    keywords = {"target": "adreno-740", "precision": "fp16-compute", "clml_version": 0}
    return onnx_case(model, [{"x": normal(1, 16, 4, 4)}], LEVELS[2:], **keywords)


def waves():
    """Matrix units and shuffles."""
    model = parse(
        """g (float16[128,64] a, float16[64,128] b, float[2,256] x) => (y, z) {
          y = MatMul (a, b)
          z = Softmax (x)
        }"""
    )
    a = (normal(128, 64) / 2).round().astype(np.float16)
    feeds = {"a": a, "b": a.T[::-1].copy(), "x": normal(2, 256)}
    return onnx_case(model, [feeds], LEVELS[2:], target="nvidia-sm80", precision="fp16")


def int4():
    """CLML's int4 product in fp16, with pins. The dump and the profile are of this one."""
    model = parse(
        """g (float[1,2,32] x) => (float[1,2,4] y) {
          product = com.microsoft.MatMulNBits <K = 32, N = 4, bits = 4, block_size = 32> (x, w, s)
          y = Tanh (product)
        }""",
        w=np.random.default_rng(0).integers(0, 256, (4, 1, 16), np.uint8),
        s=normal(4) / 32,
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    keywords = {"precision": "fp16", "clml_version": 5, "pins": {"Tanh": "opencl,fp32"}}
    feeds = [{"x": normal(1, 2, 32)}]
    return onnx_case(model, feeds, (), target="adreno-830", min_region_flops=0, **keywords)


def _on_host(case):
    """Payloads that hold primitives with their settings."""
    pins = {node.op_type: "host" for node in case.source.graph.node}
    return replace(case, keywords={"target": "cpu", "pins": pins}, levels=())


def _type(array):
    element = {"b": "i1", "f": "f", "i": "i", "u": "ui", "V": "bf"}[array.dtype.kind]
    bits = "" if array.dtype == bool else 8 * array.itemsize
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}{bits}>"


def _op(name, op, operands, settings, arrays):
    names = ", ".join(f"%{each}" for each in operands)
    types = ", ".join(_type(arrays[each]) for each in operands)
    signature = f"({types}) -> {_type(arrays[name])}"
    return f'%{name} = graph.{op} {names} {settings} : {signature} from Op "{name}"'


def _main(inputs, lines, outputs):
    def port(name, array):
        return f'{_type(array)} {{graph.name = "{name}"}}'

    arguments = ", ".join(f"%{name}: {port(name, array)}" for name, array in inputs.items())
    results = ", ".join(port(*each) for each in outputs.items())
    names, types = ", ".join(f"%{name}" for name in outputs), map(_type, outputs.values())
    body = "\n".join([*lines, f"func.return {names} : {', '.join(types)}"])
    return f"func.func @main({arguments}) -> ({results}) {{\n{body}\n}}"


def all_cases():
    makers = (
        functions,
        handwritten,
        quantised,
        ranges,
        control,
        state,
        custom,
        halves,
        waves,
        int4,
    )
    cases = {make.__name__: make() for make in makers}
    return cases | {"quantised-on-host": _on_host(cases["quantised"])}
