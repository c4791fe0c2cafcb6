"""Chats with HuggingFaceTB/SmolLM2-135M-Instruct, and prints each token as it comes.

This builds the ONNX graph around the repository's weights, without PyTorch. The attention caches
stay on the device, so a turn feeds only its own tokens.
"""

import argparse
import contextlib
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors import deserialize
from tokenizers import Tokenizer

import clmlc

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
START, END = "<|im_start|>", "<|im_end|>"


def read_weights(path):
    """As float32. They are stored as bfloat16, which is its upper half."""
    weights = {}
    for name, tensor in deserialize(Path(path).read_bytes()):
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is {tensor['dtype']}, and not bfloat16")
        bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
        weights[name] = bits.view(np.float32).reshape(tensor["shape"])
    return weights


def llama(config, weights):
    """The ONNX model, which gives the logits of the last position only."""
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    size = config["hidden_size"] // heads
    nodes, constants, pasts, presents = [], {}, [], []

    def add(op_type, *inputs, outputs=(), **attributes):
        results = [f"v{len(nodes)}", *outputs]
        nodes.append(helper.make_node(op_type, inputs, results, **attributes))
        return results[0]

    def constant(name, value):
        constants[name] = np.asarray(value)
        return name

    def linear(x, name):
        return add("MatMul", x, constant(name, weights[f"{name}.weight"].T))

    def normalised(x, name):
        scale = constant(name, weights[f"{name}.weight"])
        return add("RMSNormalization", x, scale, epsilon=config["rms_norm_eps"])

    def attention(x, layer, name):
        past, present = ([f"{x}.{layer}.key", f"{x}.{layer}.value"] for x in ("past", "present"))
        pasts.extend(past)
        presents.extend(present)
        projections = [linear(x, f"{name}.{role}_proj") for role in "qkv"]
        x = add(
            "GroupQueryAttention",
            *(*projections, *past, last, total, cos, sin),
            outputs=present,
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=groups,
            do_rotary=1,
        )
        return linear(x, f"{name}.o_proj")

    def feed_forward(x, name):
        gate = linear(x, f"{name}.gate_proj")
        active = add("Mul", gate, add("Sigmoid", gate))
        return linear(add("Mul", active, linear(x, f"{name}.up_proj")), f"{name}.down_proj")

    speeds = float(config["rope_theta"]) ** (-np.arange(0, size, 2) / size)
    angles = np.arange(config["max_position_embeddings"])[:, None] * speeds
    cos = constant("cos", np.cos(angles).astype(np.float32))
    sin = constant("sin", np.sin(angles).astype(np.float32))
    one, second = constant("one", 1), constant("second", [1])
    counts = add("ReduceSum", "attention_mask", second, keepdims=0)
    last = add("Cast", add("Sub", counts, one), to=TensorProto.INT32)
    total = add("Cast", add("Gather", add("Shape", "attention_mask"), one), to=TensorProto.INT32)

    table = constant("table", weights["model.embed_tokens.weight"])
    x = add("Gather", table, "input_ids")
    for layer in range(config["num_hidden_layers"]):
        name = f"model.layers.{layer}"
        y = normalised(x, f"{name}.input_layernorm")
        x = add("Add", x, attention(y, layer, f"{name}.self_attn"))
        y = normalised(x, f"{name}.post_attention_layernorm")
        x = add("Add", x, feed_forward(y, f"{name}.mlp"))
    x = normalised(add("Gather", x, constant("end", -1), axis=1), "model.norm")
    nodes.append(helper.make_node("Gemm", [x, table], ["logits"], transB=1))

    def declared(names, dtype, *shape):
        return [helper.make_tensor_value_info(name, dtype, shape) for name in names]

    graph = helper.make_graph(
        nodes,
        "llama",
        declared(["input_ids"], TensorProto.INT64, 1, "length")
        + declared(["attention_mask"], TensorProto.INT64, 1, "total")
        + declared(pasts, TensorProto.FLOAT, 1, groups, "past", size),
        declared(["logits"], TensorProto.FLOAT, 1, config["vocab_size"])
        + declared(presents, TensorProto.FLOAT, 1, groups, "total", size),
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def generate(session, ids, limit, end):
    """Feeds `ids`, and yields the likeliest tokens. The last of them has not been fed yet."""
    for _ in range(limit):
        mask = np.ones((1, session.state.length + len(ids)), np.int64)
        (logits,) = session.run(None, {"input_ids": [ids], "attention_mask": mask})
        ids = [int(logits.argmax())]
        yield ids[0]
        if ids[0] == end:
            return


def typed_lines():
    with contextlib.suppress(EOFError):
        while line := input("> "):
            yield line


def chat(session, tokenizer, questions, limit, context):
    def encoded(text):
        return tokenizer.encode(text, add_special_tokens=False).ids

    end, unfed = tokenizer.token_to_id(END), encoded(f"{START}system\n{SYSTEM}{END}")
    for question in questions:
        ids = [*unfed, *encoded(f"\n{START}user\n{question}{END}\n{START}assistant\n")]
        room = context - session.state.length - len(ids)
        if room < 1:
            raise SystemExit(f"the conversation is longer than the model's {context} tokens")
        stream = tokenizer.decode_stream(skip_special_tokens=True)
        for token in generate(session, ids, min(limit, room), end):
            print(stream.step(token) or "", end="", flush=True)
        print()
        unfed = [end] if token == end else [token, end]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help="default: typed in, up to an empty line")
    parser.add_argument("--tokens", type=int, default=256, help="the longest answer")
    parser.add_argument("--device", help="part of an OpenCL platform's or device's name")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be 1 or more")

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = llama(config, read_weights(hf_hub_download(REPOSITORY, "model.safetensors")))
    with clmlc.InferenceSession(model, state="auto", device=arguments.device) as session:
        questions = arguments.questions or typed_lines()
        chat(session, tokenizer, questions, arguments.tokens, config["max_position_embeddings"])


if __name__ == "__main__":
    main()
