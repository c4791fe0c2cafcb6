"""Describes the public surface as one-line facts, so that an addition only adds lines."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import re
import runpy
import sys
from importlib.metadata import distribution
from pkgutil import resolve_name
from unittest import mock

import numpy as np
from support import FIXTURES

import clmlc

REQUIRES = " requires "

# What the docs and the examples use, by import path.
NAMES = {
    "clmlc": "Error HostFallbackWarning InferenceSession Module backend compile pipelines"
    " operators",
    "clmlc.errors": "Stopped",
    "clmlc.onnxruntime": " ".join(clmlc.onnxruntime.__all__),
    "clmlc:Module": "load from_bytes",
    "clmlc.backend": "Backend is_compatible prepare run_model run_node supports_device",
    "clmlc.operators": "define Definition Node Tensor",
    "clmlc.operators:Definition": "remove __call__ __enter__",
    "clmlc.operators:Node": """name op_type opset output_count attributes constant arange
        concatenate kernel""",
    "clmlc.operators:Tensor": """shape dtype ndim size value integers astype apply where maximum
        minimum reshape transpose broadcast_to slice pad take sum mean max min softmax""",
    "clmlc.pipelines": "LEVELS PIPELINES Options level_of load_ir lower passes_for run save_ir"
    " import_onnx",
    "clmlc.target": "Target NAMED_TARGETS named_target",
    "clmlc.target_file": "load_target save_target",
    "clmlc.dialects.graph": """create_op BatchNormOp BitcastOp BroadcastOp CastOp ConcatOp
        ConstantOp ConvOp ConvTransposeOp DepthToSpaceOp ElementwiseOp GatherOp HostOp IotaOp
        LayerNormOp MatmulOp PadOp PoolOp QuantizedMatmulOp ReduceOp ReshapeOp ResizeBilinearOp
        ScanOp ScatterOp SliceOp SoftmaxOp TopKOp TransposeOp constant_array create_constant""",
    "clmlc.dialects.graph:ConstantOp": "array result",
    "clmlc.dialects.graph:ElementwiseOp": "function inputs primitive",
    "clmlc.dialects.graph:PoolOp": "input kind primitive",
    "clmlc.dialects.provenance": "nodes_of",
    "clmlc.dialects.graph.evaluate": "evaluate",
    "clmlc.dialects.primitives": """BatchNorm Bitcast Broadcast Cast Concat Conv ConvTranspose
        DepthToSpace Elementwise Gather Iota LayerNorm Matmul Pad Pool QuantizedMatmul Reduce
        Reshape ResizeBilinear Scan Scatter Slice Softmax TopK Transpose""",
    "clmlc.dialects.tensors": "dtype_of shape_of",
    "clmlc.passes.device.backend": "Backend Compiled ExternalBackend Pattern composites"
    " sole_producer",
    "clmlc.passes.device.backend:ExternalBackend": "patterns unavailable refusal repays compile",
    "clmlc.runtime.hooks": "CallContext CallFunction",
    "clmlc.runtime.plan": "Call",
    "clmlc.runtime.native_clml": "NativeClml",
    "clmlc.runtime.native_clml:NativeClml": "regions close",
}
MODULES = ("clmlc.tools.conformance", "clmlc.tools.random_graphs", "clmlc.tools.operator_table")


def describe(scratch):
    artifact = FIXTURES / "release-0.1.0" / "cases" / "handwritten" / "model.clmlc"
    parts = (_names(), _objects(artifact), _commands(), _passes(), _headers(artifact, scratch))
    return list(dict.fromkeys(fact for part in parts for fact in part))


def command(name, *words):
    """Runs an installed command in this process."""
    (script,) = distribution("clmlc").entry_points.select(group="console_scripts", name=name)
    return script.load()([str(word) for word in words])


def _members(label, owner, names):
    for name in names.split():
        if hasattr(owner, name):
            yield f"{label}.{name}"
            member = getattr(owner, name)
            # The constructors of ops, and of what clmlc hands out, are not public.
            is_callable = inspect.isroutine(member) or inspect.isclass(member)
            if is_callable and not name.endswith(("Op", "Module", "Definition", "Node", "Tensor")):
                yield from _parameters(f"{label}.{name}", member)


def _parameters(label, function):
    if inspect.isclass(function):
        bases = (each for each in function.__mro__[1:] if each.__module__ == "builtins")
        yield from (f"{label} is a {base.__name__}" for base in bases if base is not object)
        abstract = sorted(getattr(function, "__abstractmethods__", ()))
        yield from (f"{label}{REQUIRES}the method {name}" for name in abstract)
        if issubclass(function, BaseException):
            return
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{label} takes {each.kind.description} arguments"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{label} takes {each.name} at {position}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{label} takes {each.name}="
        if each.default is each.empty:
            yield f"{label}{REQUIRES}{each.name}"
        elif _is_plain(each.default):
            yield f"{label} defaults {each.name} to {each.default!r}"
        else:
            yield f"{label} has a default for {each.name}"


def _is_plain(value):
    return value is None or isinstance(value, str | int | float | tuple)


def _names():
    for path, names in NAMES.items():
        try:
            owner = resolve_name(path if ":" in path else f"{path}:")
        except (ImportError, AttributeError):
            continue  # Its facts are then reported as lost.
        yield from _members(path.replace(":", "."), owner, names)
    yield from (f"level {level}" for level in clmlc.pipelines.LEVELS)
    yield from (f"pipeline {name}" for name in clmlc.pipelines.PIPELINES)
    yield from (f"target {name}" for name in resolve_name("clmlc.target:NAMED_TARGETS"))


def _objects(artifact):
    class Extension:
        def __init__(self, engine):
            self.facts = list(_members("engine", engine, "device context queue"))

        def close(self):
            pass

    module = clmlc.Module.load(artifact)
    yield from _members("module", module, "save to_bytes variants")
    yield from _members("variant", module.variants[0], "name shapes")
    with clmlc.InferenceSession(module, profile=True) as session:
        session.run(None, {"x": np.zeros(4, np.float32)})
        methods = "run get_inputs get_outputs get_overridable_initializers extension close"
        attributes = "device context queue target precision last_profile state"
        yield from _members("session", session, f"{methods} {attributes}")
        yield from _members("state", session.state, "length reset rewind keys __setitem__")
        yield from _members("input", session.get_inputs()[0], "name type shape")
        yield from session.extension(Extension).facts
        profile = session.last_profile
        yield from _members("profile", profile, "device target precision wall_ns rows to_json")
        row = "name kind start_ns duration_ns nodes backend region scope flops bytes gflops"
        yield from _members("row", profile.rows[0], row)
        target = " ".join(inspect.signature(type(session.target)).parameters)
        yield from _members("target", session.target, target)


def _parser_of(start):
    """The parser that answers when `start` asks for help, if there is one."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        start()
    return print_help.call_args.args[0] if print_help.called else None


def _flags(label, parser):
    yield label
    for position, action in enumerate(each for each in parser._actions if not each.option_strings):
        yield from _action(f"{label} argument {position}", action)
    for action in parser._actions:
        for flag in action.option_strings:
            yield from _action(f"{label} {flag}", action)


def _action(label, action):
    yield f"{label} takes {1 if action.nargs is None else action.nargs}"
    if action.required:
        program, _, what = label.partition(" -" if action.option_strings else " argument")
        yield f"{program}{REQUIRES}{what.strip(' -')}"
    if action.default not in (None, argparse.SUPPRESS) and _is_plain(action.default):
        yield f"{label} defaults to {action.default!r}"
    yield from (f"{label} may be {choice}" for choice in action.choices or ())


def _commands():
    top = _parser_of(lambda: command("clmlc", "--help"))
    yield from _flags("clmlc", top)
    for name in next(action.choices for action in top._actions if not action.option_strings):
        parser = _parser_of(lambda name=name: command("clmlc", name, "--help"))
        yield from _flags(f"clmlc {name}", parser)
    yield from _flags("clml-opt", _parser_of(lambda: command("clml-opt", "--help")))
    for name in MODULES:
        # runpy warns of a module that another test has imported.
        with mock.patch.object(sys, "argv", [name, "--help"]):
            imported = sys.modules.pop(name, None)
            parser = _parser_of(lambda name=name: runpy.run_module(name, run_name="__main__"))
            sys.modules.update({name: imported} if imported else {})
        yield from _flags(name, parser) if parser else [name]


def _passes():
    (entry,) = distribution("clmlc").entry_points.select(group="xdsl.universe")
    universe = entry.load()
    yield from (f"dialect {name}" for name in universe.all_dialects)
    yield from (f"output format {name}" for name in universe.all_targets)
    for name, load in universe.all_passes.items():
        yield f"pass {name}"
        for option in dataclasses.fields(load()):
            yield f"pass {name} takes {option.name}"
            if option.default is option.default_factory is dataclasses.MISSING:
                yield f"pass {name}{REQUIRES}{option.name}"
            elif _is_plain(option.default):
                yield f"pass {name} defaults {option.name} to {option.default!r}"


def _headers(artifact, scratch):
    assert command("clmlc", "export", artifact, "-o", scratch / "export") == 0
    for name in ("clmlc.h", "clmlc_native.h"):
        text = (scratch / "export" / "include" / name).read_text()
        yield from (f"{name}: {fact}" for fact in _declarations(text))


def _declarations(text):
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    yield from re.findall(r"^#define CLMLC_\w+ \S+", text, re.MULTILINE)
    text = " ".join(re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE).split())
    record = r"typedef (struct|enum) \w* ?\{(.*?)\} (\w+);"
    for kind, body, name in re.findall(record, text):
        members = filter(None, map(str.strip, body.split(";" if kind == "struct" else ",")))
        yield from (f"{kind} {name}[{place}]: {each}" for place, each in enumerate(members))
    yield from filter(None, map(str.strip, re.sub(record, "", text).split(";")))
