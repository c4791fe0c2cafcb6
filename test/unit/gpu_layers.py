"""One model with every family of kernel at ragged sizes, small enough for a simulator."""

import random
from itertools import islice

import numpy as np
from networks import Network
from onnx import TensorProto

from clmlc.passes.compute import schedule
from clmlc.passes.compute.grouping import group
from clmlc.passes.compute.scheduling.gpu_matrix import matrix_schedules


def windows(net):
    first = net.op("Relu", net.conv(net.input(2, 3, 9, 7), 3, 12, strides=[2, 1]))
    block = net.op("Add", net.conv(first, 12, 12), first)
    ragged = net.conv(block, 12, 10, size=1)
    depthwise = net.conv(ragged, 10, 10, group=10, strides=[1, 2])
    pooled = net.op("MaxPool", depthwise, kernel_shape=[3, 2], pads=[1, 1, 1, 0])
    up = net.op("ConvTranspose", pooled, net.random(10, 5, 3, 2), strides=[2, 2])
    return [up, net.op("GlobalAveragePool", net.conv(block, 12, 24, size=1, group=3))]


def products(net):
    x = net.input(2, 11, 32)
    dense = net.op("Add", net.op("MatMul", x, net.random(32, 22)), net.random(22))
    scores = net.op("MatMul", dense, net.input(2, 22, 13))
    attention = net.op(
        "MatMul", net.op("Softmax", net.op("Mul", scores, 0.02)), net.input(2, 13, 6)
    )
    one_row = net.op("MatMul", net.input(1, 301), net.random(301, 7))
    codes = net.input(value=np.arange(9 * 20).astype(np.uint8).reshape(9, 20))
    whole = net.op("MatMulInteger", codes, np.arange(20 * 10).astype(np.uint8).reshape(20, 10))
    whole = net.op("Cast", whole, to=TensorProto.FLOAT)
    return [attention, one_row, whole, net.int4_product(x, 32, 10)]


def reductions(net):
    rows = net.input(5, 147)
    largest = net.op("Cast", net.op("ArgMax", rows, axis=1), to=TensorProto.FLOAT)
    return [
        net.op("LayerNormalization", rows, net.random(147), net.random(147)),
        net.op("Softmax", net.input(1, 19, 3, 5), axis=1),
        net.op("ReduceMin", net.input(3, 2, 70), [0, 2]),
        largest,
    ]


def maps(net):
    x = net.input(6, 7)
    picked = net.op("Gather", x, net.input(value=np.array([5, -1, 0])))
    joined = net.op("Transpose", net.op("Concat", x, picked, axis=0))
    return [net.op("Where", net.input(value=net.random(7, 9) > 0), joined, 0.5)]


def every_family():
    """A model and its feeds."""
    net = Network()
    outputs = [name for family in (windows, products, reductions, maps) for name in family(net)]
    return net.model(*outputs), net.feeds


def choose_later_candidates(monkeypatch, seed):
    """Takes what a tuner might instead of the default: staged if possible, else with a team."""
    rng, ranked, chosen = random.Random(seed), schedule.candidates, []

    def candidates(problem):
        found = list(islice(ranked(problem), 150))
        staged = [each for each in found if each.staged]
        wanted = [each for each in staged if each.prefetch] or staged
        chosen.append(rng.choice(wanted or [each for each in found if each.team > 1] or found))
        yield chosen[-1]

    monkeypatch.setattr(schedule, "candidates", candidates)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    return chosen


def matrix_products():
    """Products of halves and of bytes, with every way in which a strip or a block can be ragged."""
    net = Network()
    first = net.op("Relu", net.conv(net.input(2, 3, 9, 7), 3, 20, strides=[2, 1]))
    joined = net.op("Concat", net.conv(first, 20, 12), first, axis=1)
    x = net.input(2, 19, 64)
    dense = net.op("Add", net.op("MatMul", x, net.random(64, 37)), net.random(37))
    codes = np.random.default_rng(0).integers(0, 256, (3, 21, 70)).astype(np.uint8)
    signed, weights = codes[1].view(np.int8), codes[2].T.view(np.int8).copy()
    picture = net.input(value=codes.reshape(-1)[: 12 * 30].reshape(1, 12, 5, 6))
    filters = weights.reshape(-1)[: 9 * 12 * 9].reshape(9, 12, 3, 3)
    whole = [
        net.op("MatMulInteger", net.input(value=codes[0]), weights),
        net.op("MatMulInteger", net.input(value=signed), net.input(value=weights)),
        net.op("ConvInteger", picture, filters, np.uint8(7), pads=[1, 1, 1, 1]),
    ]
    gate = net.op("Sigmoid", net.input(2, 20, 1, 1))
    halves = [
        net.conv(net.op("Mul", first, gate), 20, 24, size=1),
        net.conv(joined, 32, 70, size=1),
        net.op("MatMul", dense, net.input(2, 37, 13)),
        net.op("MatMul", x, net.op("Transpose", net.input(2, 9, 64), perm=[0, 2, 1])),
    ]
    model = net.model(*halves, *whole)
    for output in model.graph.output[len(halves) :]:
        output.type.tensor_type.elem_type = TensorProto.INT32
    return model, net.feeds


def choose_matrix_units(monkeypatch, seed):
    """Takes any schedule for matrix units, wherever there is one."""
    rng, ranked, chosen = random.Random(seed), schedule.candidates, []

    def candidates(problem):
        if found := list(matrix_schedules(problem)):
            chosen.append(rng.choice(found))
            yield chosen[-1]
        yield from ranked(problem)

    monkeypatch.setattr(group, "MAX_MEMBERS", 1)
    monkeypatch.setattr(schedule, "candidates", candidates)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    return chosen
