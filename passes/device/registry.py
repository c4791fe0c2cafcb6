"""Finds the backends: those built in, and those that installed packages add."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoint, entry_points

from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from clmlc.dialects.device import DEFAULT_DEVICE
from clmlc.dialects.graph.host import HostOp
from clmlc.dialects.tensors import varies
from clmlc.errors import Error
from clmlc.passes.device.backend import Backend, ExternalBackend
from clmlc.passes.device.clml.backend import ClmlBackend
from clmlc.passes.device.host import HostBackend, missing_doubles
from clmlc.target import Target

ENTRY_POINT_GROUP = "clmlc.backends"


class OpenCLBackend(Backend):
    """Generated kernels. Its ops are not outlined: they stay between the other regions' calls."""

    name = DEFAULT_DEVICE
    priority = 0
    takes_variable_sizes = True

    def refusal(self, op: Operation, target: Target) -> str | None:
        return op.reason if isinstance(op, HostOp) else missing_doubles(op, target)


def installed_backends() -> tuple[Backend, ...]:
    backends: dict[str, Backend] = {
        backend.name: backend for backend in (ClmlBackend(), OpenCLBackend(), HostBackend())
    }
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        if entry.name in backends:
            raise Error(f"two backends are called {entry.name!r}; uninstall {entry.module}")
        backends[entry.name] = _load(entry)
    return tuple(backends.values())


def _load(entry: EntryPoint) -> Backend:
    try:
        backend = entry.load()()
    except Exception as error:
        raise Error(
            f"the backend {entry.name!r} ({entry.value}) failed to load: {error}; "
            "repair or uninstall its package"
        ) from error
    if not (
        isinstance(backend, ExternalBackend)
        and getattr(backend, "name", None) == entry.name
        and hasattr(backend, "priority")
    ):
        raise Error(
            f"{entry.value} must be an ExternalBackend named {entry.name!r} with a priority"
        )
    return backend


@dataclass(frozen=True)
class BackendPass(ModulePass):
    """A pass that consults the backends."""

    backends: Sequence[Backend] = field(default=(), kw_only=True, repr=False)
    """Set from Python only. Without it, the installed backends are used."""

    def by_priority(self) -> dict[str, Backend]:
        """The backends by name, highest priority first."""
        ranked = sorted(self.backends or installed_backends(), key=lambda each: -each.priority)
        return {backend.name: backend for backend in ranked}

    def spec(self, *, include_default: bool = False) -> ArgSpec:
        return ModulePass.spec(replace(self, backends=()), include_default=include_default)


def size_refusal(backend: Backend, op: Operation) -> str | None:
    if backend.takes_variable_sizes or not any(map(varies, (*op.operands, *op.results))):
        return None
    return "its sizes vary"
