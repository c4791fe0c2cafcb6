"""Work that a model asks for and the kernels leave out, against ONNX Runtime."""

import random

import numpy as np
import pytest
from networks import Network, products, with_open_axes
from onnx_text import normal
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc

TARGETS = ["auto", "adreno-740"]
WIDTH, TOKENS = 24, 30


def classifier(token):
    """A layer of a transformer, of whose tokens one is kept."""
    net = Network(opset=20)

    def linear(x, inputs=WIDTH, outputs=WIDTH):
        return net.op("MatMul", x, net.random(inputs, outputs, scale=inputs**-0.5))

    def heads(x, *order):
        return net.op("Transpose", net.op("Reshape", linear(x), [0, 0, 3, 8]), perm=order)

    x = net.input(2, TOKENS, WIDTH)
    scores = net.op("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1))
    mixed = net.op("MatMul", net.op("Softmax", scores), heads(x, 0, 2, 1, 3))
    mixed = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    x = net.op("LayerNormalization", net.op("Add", x, linear(mixed)), net.random(WIDTH))
    x = net.op("Add", x, linear(net.op("Gelu", linear(x, outputs=96)), inputs=96))
    return net.model(net.op("Gather", x, np.int64(token), axis=1)), net.feeds


@pytest.mark.parametrize("token", [0, 7, -1])
def test_only_the_keys_and_values_are_made_for_tokens_that_are_dropped(token, default_driver):
    model, feeds = classifier(token)
    keys_and_values = 2 * feeds["input0"].size * WIDTH
    assert products(model) < 1.5 * keys_and_values
    assert_matches_reference(model, feeds)


@pytest.mark.parametrize(("token", "target"), [(0, "auto"), (-1, "auto"), (-1, "adreno-740")])
def test_a_kept_token_is_right_at_any_length(token, target, default_driver):
    model = with_open_axes(classifier(token)[0], "batch", "length")
    with clmlc.InferenceSession(model, target=target, clml_version=0) as session:
        for batch, length in (2, TOKENS), (3, 2), (2, 71), (2, 1):
            feeds = {"input0": normal(batch, length, WIDTH)}
            session.executable_for(feeds).poison()
            assert_close(session.run(None, feeds), reference_outputs(model, feeds))


@pytest.mark.parametrize("seed", range(6))
def test_any_crop_of_a_convolutional_network_is_right(seed, default_driver):
    rng, net = random.Random(seed), Network()
    x = net.op("Relu", net.conv(net.input(4, 3, 40, 37), 3, 18, strides=[1, rng.randint(1, 2)]))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    x = net.op("Concat", net.conv(x, 18, 18, group=rng.choice([1, 3, 18])), x, axis=1)
    starts = [rng.randrange(size) for size in (4, 36, 40, 19)]
    steps = [rng.choice([1, 1, 2, -1]) for _ in starts]
    ends = [start + step * rng.randint(1, 6) for start, step in zip(starts, steps, strict=True)]
    ends = [end if end >= 0 else -100 for end in ends]
    model = net.model(net.op("Slice", x, starts, ends, [0, 1, 2, 3], steps))
    assert products(model) < 0.5 * products(net.model(x), math="strict")
    assert_matches_reference(model, net.feeds, target=TARGETS[seed % 2], clml_version=0)


def pooled(net, x, **settings):
    mixed = net.conv(x, 32, 48, size=1)
    return net.op("AveragePool", mixed, kernel_shape=[2, 2], strides=[2, 2], **settings)


def enlarged(net, x, mode, factor):
    scales = np.float32([1, 1, factor, factor])
    return net.conv(net.op("Resize", x, "", scales, mode=mode), 32, 48, size=1)


RESAMPLINGS = {
    "pooled": pooled,
    "pooled with an overhang": lambda net, x: pooled(net, x, ceil_mode=1),
    "repeated": lambda net, x: enlarged(net, x, "nearest", 2),
    "nearest": lambda net, x: enlarged(net, x, "nearest", 2.5),
    "bilinear": lambda net, x: enlarged(net, x, "linear", 2),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", RESAMPLINGS)
def test_channels_are_mixed_where_pixels_are_few(name, target, default_driver):
    net = Network()
    model = net.model(RESAMPLINGS[name](net, net.input(2, 32, 11, 14)))
    (result,) = assert_matches_reference(model, net.feeds, target=target, clml_version=0)
    assert products(model) < 1.3 * 32 * min(result.size, 2 * 48 * 11 * 14)


@pytest.mark.parametrize("name", ["pooled", "bilinear"])
def test_strict_math_blends_pixels_in_the_models_order(name):
    net = Network()
    model = net.model(RESAMPLINGS[name](net, net.input(2, 32, 12, 14)))
    assert products(model, math="strict") > 3 * products(model)


def test_a_pool_that_counts_its_padding_stays_after_the_bias(default_driver):
    net = Network()
    x = pooled(net, net.input(1, 32, 10, 10), pads=[1] * 4, count_include_pad=1)
    assert_matches_reference(net.model(x), net.feeds)
