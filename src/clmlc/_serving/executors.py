"""Finds the code that runs a backend's calls, importing it only if a plan has one."""

import importlib.metadata

from clmlc.errors import Error
from clmlc.runtime.hooks import Executor
from clmlc.runtime.plan import Call, Plan

ENTRY_POINT_GROUP = "clmlc.executors"
HOST = "host"


def executor_for(backend: str) -> Executor:
    if backend == HOST:
        from clmlc._host.executor import prepare_call

        return prepare_call
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP, name=backend):
        try:
            return entry.load()
        except Exception as error:
            raise Error(f"the plug-in {entry.value} failed to load: {error}") from error
    raise Error(
        f"this model has regions for the backend {backend!r}; install the package that provides it"
    )


def report_host_use(plan: Plan, host_fallback: bool) -> None:
    """Warns of the nodes that run on the host, or refuses them."""
    if any(isinstance(step, Call) and step.backend == HOST for step in plan.steps):
        from clmlc._host.report import report_host_nodes

        report_host_nodes(plan, host_fallback)
