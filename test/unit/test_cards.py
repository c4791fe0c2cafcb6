"""What the runtimes do for a GPU's driver, shown on a CPU driver that claims to be one."""

import numpy as np
import pyopencl as cl
import pytest
from networks import Network, image_network
from support import assert_close, reference_outputs
from test_device_limits import pixel_library, run_in_c  # noqa: F401

import clmlc
from clmlc.runtime.devices import targets
from clmlc.runtime.memory import allocator, pinned, placement
from clmlc.runtime.plan import Launch

CARDS = {"NVIDIA card": [], "Mali-G78": [10, 34], "Adreno 740": [10]}
"""Each with the launches after which it is flushed."""


@pytest.fixture(scope="module")
def chain():
    """36 launches, views among them, and a check of an index."""
    net = Network()
    x = net.op("Gather", net.random(9, 8), net.input(value=np.array([3, 1, 8, 0])))
    for _ in range(17):
        wide = net.op("MatMul", x, net.random(8, 16, scale=0.3))
        x = net.op("MatMul", net.op("Reshape", wide, [2, 2, 16]), net.random(16, 8, scale=0.3))
        x = net.op("Reshape", x, [4, 8])
    model = net.model(x)
    module = clmlc.compile(model, target="gpu")
    assert 34 < sum(type(step) is Launch for step in module.variants[0].plan.steps) < 58
    return module, net.feeds, reference_outputs(model, net.feeds)


def claim(monkeypatch, name):
    for module in (targets, allocator):
        monkeypatch.setattr(module, "is_cpu", lambda _: False)
    monkeypatch.setattr(allocator, "has_own_memory", lambda _: True)
    monkeypatch.setattr(targets, "identification", lambda _: name.lower())


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


@pytest.mark.parametrize("card", CARDS)
def test_a_session_keeps_to_a_drivers_habits(default_driver, monkeypatch, chain, card):
    module, feeds, expected = chain
    claim(monkeypatch, card)
    parts = counted(monkeypatch, allocator.Memory, "part")
    flushes = counted(monkeypatch, cl.CommandQueue, "flush")
    fetches = counted(monkeypatch, pinned.PinnedCopies, "fetch")
    with clmlc.InferenceSession(module, device=default_driver, replay="launch-list") as session:
        first = session.run(None, feeds)
        assert len(flushes) == len(CARDS[card]) and bool(parts) != card.startswith("NVIDIA")
        assert [len(wanted) for _, wanted in fetches] == [2]
        with pytest.raises(clmlc.Error, match="Gather"):
            session.run(None, {"input0": np.array([3, 1, 9, 0])})
        assert_close([*first, *session.run(None, feeds)], expected * 2)


@pytest.mark.parametrize("card", CARDS)
def test_so_does_the_c_runner(run_in_c, chain, card):  # noqa: F811
    module, feeds, expected = chain
    result = run_in_c(module, list(feeds.values()), "--runs", "3", CARD=card)
    assert_close(result.outputs, expected)
    said = result.stdout.splitlines()
    runs = said.count("a read that does not wait") // 2 + 1
    assert runs > 1 and said.count("a flush") == runs * len(CARDS[card])
    assert ("a sub-buffer" in said) != card.startswith("NVIDIA")


@pytest.mark.parametrize("room", [256, 1 << 20])
def test_tensors_that_outgrow_pinned_and_separate_memory(default_driver, monkeypatch, room):
    claim(monkeypatch, "NVIDIA card")
    monkeypatch.setattr(pinned, "MOST_PINNED_BYTES", room)
    monkeypatch.setattr(pinned, "_LEAST_BYTES", 256)
    monkeypatch.setattr(placement, "MOST_SEPARATE_BYTES", room - 2000)
    model, net = image_network(), Network()
    module = clmlc.compile(model, "gpu", shapes={"input0": "1x3x4..64x4..64"})
    with clmlc.InferenceSession(module, device=default_driver) as session:
        for side in (4, 31, 9, 64):
            feeds = {"input0": net.random(1, 3, side, side)[..., ::-1]}
            assert_close(session.run(None, feeds), reference_outputs(model, feeds))
