"""The programs that a release's fixtures are made from, with results from ONNX Runtime or NumPy."""

import math
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np
from onnx import helper
from onnx_text import normal, parse
from support import reference_outputs

from clmlc.pipelines import LEVELS
from clmlc.target import NAMED_TARGETS


@dataclass
class Case:
    source: object
    """An ONNX model, or IR as text."""
    runs: list
    """Pairs of feeds and expected outputs."""
    keywords: dict
    """For `clmlc.compile`."""
    levels: tuple = LEVELS
    """The levels, and the passes, after which its IR is stored."""
    passes: dict = field(default_factory=dict)
    """Options for passes of the pipeline, by the name of the pass."""


def onnx_case(model, feeds, levels=LEVELS, **keywords):
    for node in model.graph.node:
        node.name = node.output[0]
    return Case(model, [(each, reference_outputs(model, each)) for each in feeds], keywords, levels)


def functions():
    """Every scalar function, each as one row of an output."""
    a, b = np.random.default_rng(0).uniform(0.1, 0.9, (2, 1, 4)).astype(np.float32)
    c = np.float32([[-2.5, -0.7, 1.5, 2.6]])
    i, j = np.int32([[7, -9, 12, 3]]), np.int32([[2, 4, 1, 3]])
    feeds = {"a": a, "b": b, "c": c, "i": i, "j": j, "p": i > 5, "d": b + 1}
    same = "exp expm1 log log1p sin cos tan sinh cosh tanh sqrt".split()  # noqa: SIM905
    rows = [
        *((name, "a", getattr(np, name)(a)) for name in same),
        *(("a" + name, "a", getattr(np, "arc" + name)(a)) for name in ("sin", "cos", "tan")),
        *((name, "c", getattr(np, name)(c)) for name in ("floor", "ceil", "trunc", "round", "abs")),
        ("asinh", "a", np.arcsinh(a)),
        ("acosh", "d", np.arccosh(b + 1)),
        ("atanh", "a", np.arctanh(a)),
        ("erf", "c", np.float32([[math.erf(each) for each in c.flat]])),
        ("sigmoid", "c", 1 / (1 + np.exp(-c))),
        ("neg", "c", -c),
        ("relu", "c", np.maximum(c, 0)),
        ("pow", "ab", a**b),
        ("add", "ab", a + b),
        ("sub", "ab", a - b),
        ("mul", "ab", a * b),
        ("div", "ad", a / (b + 1)),
        ("max", "ac", np.maximum(a, c)),
        ("min", "ac", np.minimum(a, c)),
        ("clip", "cad", np.clip(c, a, b + 1)),
        ("select", "pac", np.where(i > 5, a, c)),
        ("rem", "ij", np.fmod(i, j)),
        ("not", "i", ~i),
        ("and", "ij", i & j),
        ("or", "ij", i | j),
        ("xor", "ij", i ^ j),
        ("shl", "ij", i << j),
        ("shr", "ij", i >> j),
        ("eq", "ij", i == j),
        ("ne", "ij", i != j),
        ("lt", "ij", i < j),
        ("le", "ij", i <= j),
    ]
    lines, groups = [], {}
    for name, operands, result in rows:
        lines.append(_op(name, f"elementwise {name}", {x: feeds[x] for x in operands}, "", result))
        groups.setdefault(f"all_{result.dtype}", {})[name] = result
    outputs = {name: np.concatenate(list(parts.values())) for name, parts in groups.items()}
    lines += [_op(name, "concat", groups[name], "axis 0", outputs[name]) for name in outputs]
    return Case(_main(feeds, lines, outputs), [(feeds, list(outputs.values()))], {"target": "cpu"})


def indices():
    """The ops that ONNX has no direct spelling for, and every element type."""
    x, rows = normal(3, 4), np.int64([2, 0, 2])
    feeds = {"x": x, "rows": rows}
    outputs = {
        "bits": x.view(np.uint32),
        "order": np.argsort(x, axis=1)[:, :2].astype(np.int32),
        "sums": np.cumsum(x, axis=1),
        "products": np.cumprod(x, axis=0),
    }
    counting = np.arange(12, dtype=np.float32)
    lines = [
        _op("bits", "bitcast", {"x": x}, "", outputs["bits"]),
        _op("order", "topk", {"x": x}, "k 2 largest false", outputs["order"]),
        _op("sums", "scan add", {"x": x}, "axis 1", x),
        _op("products", "scan mul", {"x": x}, "axis 0", x),
        _op("count", "iota", {}, "axis 0", counting),
        _op("start", "reshape", {"count": counting}, "", x),
    ]
    data = counting.reshape(3, 4)
    combiners = {"replace": lambda old, new: new, "max": np.maximum, "mul": np.multiply}
    for kind, combine in (combiners | {"min": np.minimum, "add": np.add}).items():
        operands = {"start": x, "rows": rows, "x": x}
        lines.append(_op(f"scatter_{kind}", f"scatter {kind}", operands, "", x))
        outputs[f"scatter_{kind}"] = result = data.copy()
        for row, update in zip(rows, x, strict=True):
            result[row] = combine(result[row], update)
    for dtype in ("int8", "uint8", "int16", "uint16", "uint64", "float16", "bfloat16", "float64"):
        outputs[dtype] = rows.astype(dtype)
        lines.append(_op(dtype, "cast", {"rows": rows}, "", outputs[dtype]))
    return Case(_main(feeds, lines, outputs), [(feeds, list(outputs.values()))], {"target": "cpu"})


def tensors():
    """The ops and settings that CLML has no op for, with a check and an input of packed weights."""
    model = parse(
        """g (float[1,4,4,4] x, int64[2] at) => (float[1,4,1,4] y, float[4,16] z, float[1,2,2,2] p)
        {
          edge = Pad <mode = "edge"> (x, pads)
          wrapped = Pad <mode = "wrap"> (edge, pads)
          cut = Slice (wrapped, starts, ends, axes, steps)
          turned = Transpose <perm = [0, 2, 1, 3]> (cut)
          picked = Gather <axis = 2> (turned, at)
          most = ReduceMax (picked, two)
          least = ReduceMin (picked, two)
          product = ReduceProd (picked, two)
          total = ReduceSum (picked, two)
          spread = Sub (most, least)
          y = Sum (spread, product, total)
          wide = Expand (y, whole)
          both = Add (wide, x)
          flat = Flatten <axis = 2> (both)
          z = LayerNormalization <epsilon = 0.01> (flat, gain)
          grouped = Conv <group = 2, dilations = [2, 1], pads = [2, 0, 2, 1]> (x, w)
          p = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 0, 0],
                           count_include_pad = 1> (grouped)
        }""",
        opset=19,
        pads=[0, 0, 1, 0, 0, 0, 0, 1],
        starts=[0, 5],
        ends=[4, 1],
        axes=[2, 3],
        steps=[1, -1],
        two=[2],
        whole=[1, 4, 4, 4],
        gain=normal(16),
        w=normal(2, 2, 3, 2),
    )
    feeds = {"x": normal(1, 4, 4, 4), "at": np.int64([3, -4])}
    return onnx_case(model, [feeds], target="cpu")


def clml():
    """Every float op of CLML in every mode, on textures."""
    model = parse(
        """g (float[1,4,4,4] x) => (float[1,6] y, float[1,4,4,4] image) {
          c0 = Conv <pads = [1, 1, 1, 1]> (x, w0, b)
          r0 = Relu (c0)
          c1 = Conv <group = 4, pads = [1, 1, 1, 1]> (r0, w1)
          n1 = BatchNormalization <epsilon = 0.01> (c1, v, b, b, v)
          r1 = Clip (n1, zero, six)
          low = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r1)
          n2 = BatchNormalization (low, v, b, b, v)
          up = ConvTranspose <strides = [2, 2]> (n2, w2)
          sum = Add (up, r1)
          difference = Sub (sum, r0)
          product = Mul (difference, x)
          bounded = Clip (r0, one, six)
          ratio = Div (product, bounded)
          larger = Max (ratio, x)
          smaller = Min (larger, r1)
          image = Relu (smaller)
          framed = Pad (image, pads)
          mirrored = Pad <mode = "reflect"> (framed, pads)
          mean = AveragePool <kernel_shape = [3, 3], strides = [3, 3]> (mirrored)
          joined = Concat <axis = 1> (mean, low)
          spread = DepthToSpace <blocksize = 2> (joined)
          s0 = Resize <mode = "linear"> (spread, , , size0)
          s1 = Resize <mode = "linear", coordinate_transformation_mode = "align_corners">
                      (s0, , , size1)
          s2 = Resize <mode = "linear", coordinate_transformation_mode = "asymmetric">
                      (s1, , , size2)
          flat = Flatten (s2)
          dense = Gemm <transB = 1> (flat, w3, b)
          scores = MatMul (dense, w4)
          y = Softmax (scores)
        }""",
        w0=normal(4, 4, 3, 3) / 4,
        w1=normal(4, 1, 3, 3),
        w2=normal(4, 4, 2, 2) / 4,
        w3=normal(4, 8) / 4,
        w4=normal(4, 6) / 2,
        b=normal(4),
        v=np.abs(normal(4, seed=1)) + 1,
        zero=np.float32(0),
        one=np.float32(1),
        six=np.float32(6),
        pads=[0, 0, 1, 0, 0, 0, 0, 1],
        size0=[1, 2, 5, 5],
        size1=[1, 2, 3, 3],
        size2=[1, 2, 2, 2],
    )
    levels = (*LEVELS, "device-merge-regions")
    return onnx_case(
        model, [{"x": normal(1, 4, 4, 4)}], levels, target="adreno-740", min_region_flops=0
    )


def int4():
    """CLML's int4 product in fp16, with pins, and a target that differs from its name."""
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
    levels = (*LEVELS, "device-apply-pins", "device-merge-regions")
    return onnx_case(model, feeds, levels, target="adreno-830", min_region_flops=0, **keywords)


def _network(levels, shape=(1, 4, 8, 8), **keywords):
    model = parse(
        f"""g (float{list(shape)} x) => (float[N,C,H,W] y) {{
          c0 = Conv <pads = [1, 1, 1, 1]> (x, w0, b)
          r0 = Relu (c0)
          c1 = Conv (r0, w1)
          y = Softmax (c1)
        }}""",
        w0=normal(8, 4, 3, 3) / 4,
        w1=normal(4, 8, 1, 1) / 2,
        b=normal(8),
    )
    return onnx_case(model, [{"x": normal(*shape)}], levels, **keywords)


def winograd():
    """Winograd's transforms, and kernels that run as a group."""
    case = _network(("compute", "opencl"), target="cpu-neon")
    return replace(case, passes={"compute-winograd": {"tile": 2}})


def textures():
    """Half textures outside CLML."""
    adreno = replace(NAMED_TARGETS["adreno-650"], clml_version=0, max_image_side=4096)
    return _network(LEVELS[1:], (1, 4, 2, 12), target=adreno, precision="fp16")


def staged():
    """A schedule with every field, on a target with every field."""
    a, b = normal(8, 64), normal(64, 16)
    text = """builtin.module attributes {device.target = #device.target<"cpu", kind = "gpu",
        compute_units = 2, vector_lanes = 4, vector_registers = 24, l1_bytes = 16384,
        l2_bytes = 65536, wave_size = 16, max_work_group = 64, local_memory_bytes = 16384,
        fast_local_memory = true, max_arguments = 60, textures = true, max_image_side = 2048,
        image_from_buffer = true, image_pitch_pixels = 32, fp64 = false,
        one_kernel_per_program = true, vector_bool_loads = false, clml_version = 1>} {
      func.func @main(%a: tensor<8x64xf32> {graph.name = "a"}, %b: tensor<64x16xf32>
          {graph.name = "b"}) -> (tensor<8x16xf32> {graph.name = "y"}) {
        %y = compute.kernel(%a, %b) {
          in0 : tensor<8x64xf32>
          in1 : tensor<64x16xf32>
          out0 : tensor<8x16xf32>
          stage [i: 8, j: 16] over [k: 64] {
            schedule(vector = j, lanes = 4, strip = k, width = 4, team = 2, prefetch = true,
              staged = 4, split i(items = 2, tile = 2, interleaved = true, groups = 2),
              split j(items = 4))
            out0[i, j] = reduce add [k] (mul(in0[i, k], in1[k, j]))
          }
        }
        func.return %y : tensor<8x16xf32>
      }
    }"""
    return Case(text, [({"a": a, "b": b}, [a @ b])], {}, ("opencl",))


def grouped():
    """Stages on a grid, with scratch and a guarded store."""
    x = normal(4, 16)
    text = f"""func.func @main(%x: {_type(x)} {{graph.name = "x"}})
        -> ({_type(x)} {{graph.name = "y"}}) {{
      %y = compute.kernel(%x) {{
        in0 : {_type(x)}
        out0 : {_type(x)}
        tmp0 : tensor<2xf32>
        grid [g: 2]
        stage [i: 2] over [j: 16] {{
          schedule(vector = j, lanes = 8, split i(tile = 2))
          tmp0[i] = reduce max [j] (in0[g * 2 + i, j])
        }}
        stage [i: 2, j: 16] {{
          out0[g * 2 + i, j] = sub(in0[g * 2 + i, j], tmp0[i]) if [j >= 1]
        }}
        stage [i: 2] {{
          out0[g * 2 + i, 0] = tmp0[i]
        }}
      }}
      func.return %y : {_type(x)}
    }}"""
    most = x.max(axis=1, keepdims=True)
    return Case(text, [({"x": x}, [np.hstack([most, x[:, 1:] - most])])], {}, ("opencl",))


def handwritten():
    """What the opencl dialect can say, and the kernel generator seldom or never does."""
    x = np.float32([1.5, -2, 3, 0.25])
    text = """opencl.kernel @reverse(%x: !opencl.buffer<f32, read>, %y: !opencl.buffer<f32, write>)
        work_group [4] {
      %i = opencl.id local[0] : i32
      %last = opencl.constant 3 : i32
      %other = opencl.index sub %last, %i : i32
      %shared = opencl.array 4 : !opencl.buffer<f32, local>
      %own = opencl.array 1 : !opencl.buffer<f32, private>
      %start = opencl.advance %x, %i : !opencl.buffer<f32, read>
      opencl.prefetch %start[0]
      %value = opencl.load %start[0] : f32
      opencl.store %shared[%i], %value
      opencl.barrier global
      opencl.barrier
      %mirrored = opencl.load %shared[%other] : f32
      opencl.store %own[0], %mirrored
      %kept = opencl.load %own[0] : f32
      %half = opencl.encode f16 %kept : ui16
      %wide = opencl.decode f16 %half : f32
      %brain = opencl.encode bf16 %wide : ui16
      %result = opencl.decode bf16 %brain : f32
      %bent = opencl.apply erf %result : f32
      %squashed = opencl.apply tanh %bent : f32
      %share = opencl.apply sigmoid %squashed : f32
      opencl.store %y[%i], %share
    }
    func.func @main(%x: tensor<4xf32> {graph.name = "x"}) -> (tensor<4xf32> {graph.name = "y"}) {
      %y = opencl.allocate : tensor<4xf32>
      opencl.launch @reverse grid [4] reads(%x) writes(%y) flops 4 from Slice "reverse"
      func.return %y : tensor<4xf32>
    }"""
    y = 1 / (1 + np.exp(-np.tanh(np.float32([math.erf(each) for each in x[::-1]]))))
    return Case(text, [({"x": x}, [y])], {}, ("opencl",))


def placed():
    """Placements that a user wrote, and the copies between them."""
    x = normal(1, 4, 2, 3)
    texture = 'tensor<1x4x2x3xf32, #device.placement<opencl, "global.texture-nhwc", block 1 by 4>>'
    text = f"""func.func @main(%x: {_type(x)} {{graph.name = "x"}})
        -> ({_type(x)} {{graph.name = "y"}}) {{
      %0 = graph.elementwise neg %x : ({_type(x)}) -> {texture} from Neg "negate"
      %1 = device.copy %0 : {texture} to {_type(x)}
      %2 = graph.elementwise mul %1, %x : ({_type(x)}, {_type(x)}) -> {_type(x)} from Mul "times"
      func.return %2 : {_type(x)}
    }}"""
    return Case(text, [({"x": x}, [-x * x])], {"target": "gpu"})


def narrow():
    """A port whose type NumPy lacks."""
    model = parse("g (float[4] x) => (float8e5m2[4] y) { y = Cast <to = 19> (x) }", opset=19)
    x = np.float32([1.5, -2, 0.25, 0])
    expected = x.astype(ml_dtypes.float8_e5m2).view("V1")
    return Case(model, [({"x": x}, [expected])], {"target": "cpu"}, ("graph",))


def variants():
    """Targets, precisions and shapes in one artifact, with a fixed value."""
    model = parse(
        """g (float[N,2,3,3] x, int64[2] shape) => (float[N,16] y) {
          c = Conv (x, w)
          y = Reshape (c, shape)
        }""",
        w=normal(4, 2, 2, 2),
    )
    shape = np.int64([-1, 16])
    return onnx_case(
        model,
        [{"x": normal(batch, 2, 3, 3), "shape": shape} for batch in (1, 3)],
        levels=(),
        target=["cpu", "mali:fp16", "adreno-730:fp16"],
        shapes=[{"x": (batch, 2, 3, 3)} for batch in (1, 3)],
        values={"shape": shape},
        min_region_flops=0,
    )


def host():
    """Host nodes with values of every kind, and control flow that the host drives."""
    model = parse(
        """g (float[4] x, int64 trips, bool flag, float[4,1] steps)
            => (float[1] kept, float[4] looped, float[4] chosen, float[1] scanned, int64[1] words) {
          positive = Greater (x, zero)
          found = Compress (x, positive)
          pieces = SplitToSequence (found)
          joined = ConcatFromSequence <axis = 0> (pieces)
          kept = ReduceSum (joined)
          looped = Loop (trips, , x) <body = body (int64 i, bool go, float[4] s)
              => (bool on, float[4] t) { on = Identity (go)  t = Mul (s, x) }>
          chosen = If (flag) <then_branch = yes () => (float[4] u) { u = Neg (x) },
                              else_branch = no () => (float[4] v) { v = Abs (x) }>
          column = Compress <axis = 0> (steps, positive)
          scanned = Scan (kept, column) <num_scan_inputs = 1,
              body = step (float[1] state, float[1] item) => (float[1] next) {
                next = Add (state, item) }>
          text = Cast <to = 8> (trips)
          twice = StringConcat (text, text)
          number = Cast <to = 7> (twice)
          words = Reshape (number, one)
        }""",
        opset=20,
        zero=np.float32(0),
        one=[1],
    )
    feeds = [
        {"x": x, "trips": np.array(trips), "flag": np.array(trips > 2), "steps": normal(4, 1)}
        for x, trips in ((np.float32([1, -2, 0.5, 3]), 3), (np.float32([-1, 2, -0.5, 1]), 2))
    ]
    return onnx_case(model, feeds, target="cpu")


def _on_host(case):
    """Payloads that hold primitives with their settings."""
    nodes = case.source.graph.node
    pins = {node.op_type: "host" for node in nodes if node.op_type != "Expand"}  # That one folds.
    return replace(case, keywords={"target": "cpu", "pins": pins}, levels=())


def _type(array):
    element = {"b": "i1", "f": "f", "i": "i", "u": "ui", "V": "bf"}[array.dtype.kind]
    bits = "" if array.dtype == bool else 8 * array.itemsize
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}{bits}>"


def _op(name, op, operands, settings, result):
    names = ", ".join(f"%{each}" for each in operands)
    types = ", ".join(map(_type, operands.values()))
    return (
        f'%{name} = graph.{op} {names} {settings} : ({types}) -> {_type(result)} from Op "{name}"'
    )


def _main(inputs, lines, outputs):
    def port(name, array):
        return f'{_type(array)} {{graph.name = "{name}"}}'

    arguments = ", ".join(f"%{name}: {port(name, array)}" for name, array in inputs.items())
    results = ", ".join(port(*each) for each in outputs.items())
    names, types = ", ".join(f"%{name}" for name in outputs), map(_type, outputs.values())
    body = "\n".join([*lines, f"func.return {names} : {', '.join(types)}"])
    return f"func.func @main({arguments}) -> ({results}) {{\n{body}\n}}"


def all_cases():
    makers = (functions, indices, tensors, clml, int4, winograd, textures, staged)
    makers += (grouped, handwritten, placed, narrow, variants, host)
    cases = {make.__name__: make() for make in makers}
    return cases | {
        f"{name}-on-host": _on_host(cases[name]) for name in ("tensors", "clml", "int4")
    }
