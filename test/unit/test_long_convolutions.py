"""One-dimensional, dilated and transposed convolutions, as in a vocoder, against ONNX Runtime."""

import random
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from arbitrary_choices import choose_arbitrarily
from networks import Network, products, with_open_axes
from onnx_text import normal
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.passes.compute.winograd import cost
from clmlc.passes.compute.winograd.transforms import F6, F8
from clmlc.target import named_target


def conv(net, x, inputs, outputs, *window, op="Conv", **attributes):
    sides = (outputs, inputs) if op == "Conv" else (inputs, outputs)
    weights = net.random(*sides, *window, scale=(inputs * prod(window)) ** -0.5)
    return net.op(op, x, weights, net.random(outputs), **attributes)


def vocoder(width, length=37):
    net = Network()

    def activated(x):
        return net.op("LeakyRelu", x, alpha=0.1)

    def block(x, taps, dilation):
        pads = [dilation * (taps // 2)] * 2
        y = conv(net, activated(x), width, width, taps, dilations=[dilation], pads=pads)
        return net.op("Add", y, x)

    x = activated(conv(net, net.input(1, 5, length), 5, width, 7, pads=[3, 3]))
    x = conv(net, x, width, width, 8, op="ConvTranspose", strides=[4], pads=[2, 2])
    x = net.op("Mean", block(block(x, 3, 1), 3, 2), block(x, 7, 3), block(x, 11, 5))
    return net.model(conv(net, activated(x), width, 1, 7, pads=[3, 3])), net.feeds


def check_lengths(model, lengths, **keywords):
    """One plan serves them all, and reads nothing that it has not written."""
    with clmlc.InferenceSession(with_open_axes(model, None, None, "n"), **keywords) as session:
        executables = set()
        for length in lengths:
            feeds = {"input0": normal(1, 5, length)}
            executables.add(executable := session.executable_for(feeds))
            executable.poison()
            expected = reference_outputs(model, feeds)
            assert_close(session.run(None, feeds), expected, keywords.get("precision", "fp32"))
    assert len(executables) == 1


@pytest.fixture
def choose(monkeypatch):
    """Sets the transforms of each convolution from those that it may use, and lists them."""
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")

    def install(pick):
        taken = []

        def best(conv, target):
            taken.append(pick(conv.transforms(target)))
            return taken[-1]

        monkeypatch.setattr(cost, "best_transforms", best)
        return taken

    return install


def test_a_vocoder_is_right_at_any_length(driver):
    model, _ = vocoder(40, length=900)
    assert products(model) < 0.6 * products(model, math="strict")
    check_lengths(model, (900, 2, 37, 1511), device=driver)


@pytest.mark.parametrize("seed", range(4))
def test_a_vocoder_does_not_depend_on_any_choice(seed, default_driver, monkeypatch):
    choose_arbitrarily(monkeypatch, random.Random(seed))
    model, feeds = vocoder(11)
    target = replace(named_target("cpu"), compute_units=3, l2_bytes=1 << 13)
    if seed % 2:
        check_lengths(model, (37, 3, 70), target=target)
    else:
        assert_matches_reference(model, feeds, target=target)


@pytest.mark.parametrize(
    ("target", "precision"), [("adreno-740", "fp32"), ("mali", "fp16-compute"), ("nvidia", "fp32")]
)
def test_a_vocoder_is_right_with_winograd_on_gpus(target, precision, default_driver, choose):
    taken = choose(lambda found: found[-1])
    check_lengths(vocoder(6)[0], (21, 2, 40), target=target, precision=precision, clml_version=0)
    assert len(taken) == 6


@pytest.mark.parametrize("transform", [F6, F8], ids=["F6", "F8"])
@pytest.mark.parametrize("taps", [2, 3, 5, 7, 11])
def test_long_transforms_stay_far_inside_the_tolerance(transform, taps, default_driver, choose):
    taken = choose(lambda found: next(x for x in found if x[0].nodes == transform.nodes))
    net = Network()
    model = net.model(conv(net, net.op("Relu", net.input(2, 256, 61)), 256, 20, taps))
    (actual,) = clmlc.InferenceSession(model).run(None, net.feeds)
    (expected,) = reference_outputs(model, net.feeds)
    assert taken
    assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


WINDOWS = {
    "5x5": ((5, 5), {"pads": [2, 1, 0, 2]}),
    "1x7": ((1, 7), {"pads": [0, 3, 0, 3], "strides": [2, 1]}),
    "dilated": ((3, 3), {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    "transposed": ((4, 6), {"op": "ConvTranspose", "strides": [2, 2], "pads": [1, 3, 1, 0]}),
    "unequal phases": ((3, 7), {"op": "ConvTranspose", "strides": [2, 3], "pads": [1, 0, 0, 4]}),
    "both": ((5, 3), {"op": "ConvTranspose", "strides": [2, 1], "dilations": [3, 2]}),
    "strided": ((7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    "unequal strides": ((3, 8), {"strides": [2, 3], "pads": [1, 2, 0, 1]}),
    "one stride": ((5, 3), {"strides": [2, 1], "dilations": [1, 2]}),
    "a stride beyond its window": ((2, 5), {"strides": [3, 2]}),
    "a stride as its dilation": ((3, 3), {"strides": [2, 2], "dilations": [2, 2]}),
    "flipped": ((3, 2), {"op": "ConvTranspose", "pads": [1, 0, 0, 1]}),
}


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("end", [0, -1], ids=["smallest", "largest"])
def test_winograd_is_right_for_any_window(name, end, default_driver, choose):
    taken = choose(lambda found: found[end])
    net, (window, attributes) = Network(), WINDOWS[name]
    model = net.model(conv(net, net.input(2, 5, 11, 9), 5, 10, *window, **attributes))
    assert_matches_reference(model, net.feeds)
    assert taken


@pytest.mark.parametrize("taps", [3, 5, 7, 9])
def test_strided_transforms_stay_far_inside_the_tolerance(taps, default_driver, choose):
    taken = choose(
        lambda found: max(found, key=lambda x: (x[0].inputs, x[0].outputs, x[1].outputs))
    )
    net = Network()
    x = net.op("Relu", net.input(1, 64, 29, 29))
    model = net.model(conv(net, x, 64, 20, taps, taps, strides=[2, 2]))
    (actual,) = clmlc.InferenceSession(model).run(None, net.feeds)
    (expected,) = reference_outputs(model, net.feeds)
    assert taken
    assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


def test_pixels_that_no_strided_window_covers_do_not_count(default_driver, choose):
    taken = choose(lambda found: found[-1])
    net = Network()
    model = net.model(conv(net, net.input(1, 3, 14, 12), 3, 10, 5, 5, strides=[2, 2]))
    expected = reference_outputs(model, net.feeds)
    net.feeds["input0"][:, :, -1] = net.feeds["input0"][..., -1] = np.nan
    assert_close(clmlc.InferenceSession(model).run(None, net.feeds), expected)
    assert taken


@pytest.mark.parametrize("pads", [[0, 0], [4, 3]])
def test_strided_winograd_is_right_at_any_length(pads, default_driver, choose):
    taken = choose(lambda found: found[-1])
    net = Network()
    model = net.model(conv(net, net.input(1, 5, 90), 5, 11, 10, strides=[3], pads=pads))
    check_lengths(model, (90, 10, 11, 12, 131))
    assert taken


def test_a_strided_layer_gets_winograd_unless_its_weights_would_swell():
    def share(channels, taps):
        net = Network()
        x = net.input(4, channels, 120, 120)
        model = net.model(conv(net, x, channels, 256, taps, taps, strides=[2, 2]))
        return products(model) / products(model, math="strict")

    assert share(3, 7) < 0.4
    assert share(64, 3) < 0.7 < share(512, 3)


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(16, 8, 1), (3, 1, 5), (4, 2, 3)])
def test_a_transposed_convolution_multiplies_no_inserted_zeros(taps, stride, dilation):
    net, settings = Network(), {"strides": [stride], "dilations": [dilation]}
    up = conv(net, net.input(1, 16, 400), 16, 8, taps, op="ConvTranspose", **settings)
    assert products(net.model(up), math="strict") <= 1.05 * 400 * 16 * 8 * taps


@pytest.mark.parametrize(
    ("taps", "stride", "dilation", "pads"),
    [(7, 3, 1, [4, 0]), (2, 5, 3, [0, 1]), (5, 2, 4, [3, 3]), (4, 6, 4, [1, 7]), (3, 1, 5, [9, 0])],
)
@pytest.mark.parametrize("target", ["auto", "adreno-740"])
def test_any_stride_goes_with_any_dilation(taps, stride, dilation, pads, target, default_driver):
    net, settings = Network(), {"strides": [stride], "dilations": [dilation], "pads": pads}
    settings["output_padding"] = [stride - 1]
    up = conv(net, net.input(1, 5, 20), 5, 11, taps, op="ConvTranspose", **settings)
    check_lengths(net.model(up), (20, 2, 33), target=target, clml_version=0)
