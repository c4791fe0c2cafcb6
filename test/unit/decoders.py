"""Small language models, as exporters write their caches, and the loop that drives them."""

import numpy as np
from onnx import helper
from onnx_text import normal, parse

HEADS, SIZE, WORDS = 2, 16, 40
_WIDTH = HEADS * SIZE
_PLAIN = """
    q4 = Reshape(q, by_head)
    k4 = Reshape(k, by_head)
    v4 = Reshape(v, by_head)
    qt = Transpose<perm = [0, 2, 1, 3]>(q4)
    kt = Transpose<perm = [0, 2, 1, 3]>(k4)
    vt = Transpose<perm = [0, 2, 1, 3]>(v4)
    present_key = Concat<axis = -2>(past_key, kt)
    present_value = Concat<axis = 2>(past_value, vt)
    keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
    scores = MatMul(qt, keys)
    allowed = Cast<to = 9>(attention_mask)
    allowed4 = Unsqueeze(allowed, middle)
    masked = Where(allowed4, scores, hidden)
    weights = Softmax(masked)
    mixed = MatMul(weights, present_value)
    joined = Transpose<perm = [0, 2, 1, 3]>(mixed)
    attended = Reshape(joined, whole)"""
_GROUPED = f"""
    counts = ReduceSum(attention_mask, second)
    last = Sub(counts, one)
    last32 = Cast<to = 6>(last)
    sizes = Shape(attention_mask)
    total = Gather(sizes, one)
    total32 = Cast<to = 6>(total)
    attended, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {HEADS}, do_rotary = 1>
        (q, k, v, past_key, past_value, last32, total32, cos, sin)"""


def decoder(grouped, dtype=np.float32):
    """One layer of attention, by GroupQueryAttention or by plain ops."""
    real = "float" if dtype == np.float32 else "float16"
    past, present = (f"{real}[batch, {HEADS}, {name}, {SIZE}]" for name in ("past", "total"))
    shapes = {"table": (WORDS, _WIDTH), "head": (_WIDTH, WORDS)}
    shapes |= dict.fromkeys(("wq", "wk", "wv"), (_WIDTH, _WIDTH))
    weights = {name: normal(*x, seed=seed) / 3 for seed, (name, x) in enumerate(shapes.items())}
    angles = np.arange(1024)[:, None] * 0.3 ** np.arange(SIZE // 2)
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles), "hidden": np.array(-1e4)}
    model = parse(
        f"""g (int64[batch, length] input_ids, int64[batch, total] attention_mask,
            {past} past_key, {past} past_value)
            => ({real}[batch, length, {WORDS}] logits, {present} present_key,
                {present} present_value) {{
            x = Gather(table, input_ids)
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            {_GROUPED if grouped else _PLAIN}
            logits = MatMul(attended, head)
        }}""",
        **{name: array.astype(dtype) for name, array in weights.items()},
        by_head=[0, 0, HEADS, SIZE],
        whole=[0, 0, _WIDTH],
        middle=[1, 2],
        second=[1],
        one=1,
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def step_inputs(start, length, batch=1):
    ids = np.random.default_rng(start).integers(WORDS, size=(batch, length))
    return {"input_ids": ids, "attention_mask": np.ones((batch, start + length), np.int64)}


def fed_back(run, lengths, batch=1, dtype=np.float32):
    """The usual loop, in which each present is the next past. Gives each step's outputs."""
    key = value = np.zeros((batch, HEADS, 0, SIZE), dtype)
    steps = []
    for length in lengths:
        past = {"past_key": key, "past_value": value}
        steps.append(run(step_inputs(key.shape[2], length, batch) | past))
        _, key, value = steps[-1]
    return steps
