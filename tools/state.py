"""What the commands do with a model that has state."""

from collections.abc import Mapping
from typing import Any

from clmlc.errors import Error
from clmlc.session import InferenceSession


def restart(session: InferenceSession, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Makes runs alike: resets the state, and sets what `feeds` has of it. Gives the rest."""
    state = session.state
    state.reset()
    for name in feeds.keys() & state.keys():
        state[name] = feeds[name]
    return {name: value for name, value in feeds.items() if name not in state}


def refuse_state(session: InferenceSession, verb: str) -> None:
    if session.state:
        raise Error(
            f"cannot {verb} a model that has state; {verb} the .onnx file with the same --target, "
            "where the state is ordinary inputs and outputs"
        )
