"""What the commands do with a model that has state."""

from collections.abc import Mapping
from typing import Any

from clmlc.errors import Error
from clmlc.tools.session_protocol import Session


def restart(session: Session, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Makes runs alike: resets the state, and sets what `feeds` has of it. Gives the rest."""
    state = session.state
    state.reset()
    tied = set(state)
    for name in feeds.keys() & tied:
        state[name] = feeds[name]
    return {name: value for name, value in feeds.items() if name not in tied}


def refuse_state(session: Session, verb: str) -> None:
    if session.state:
        raise Error(
            f"cannot {verb} a model that has state; {verb} the .onnx file with the same --target, "
            "where the state is ordinary inputs and outputs"
        )
