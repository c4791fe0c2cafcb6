"""What the operating system knows about a processor: this machine's, or a remote one."""

import contextlib
import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")


@dataclass(frozen=True)
class Cache:
    """The files that Linux has on one cache of a core."""

    level: str
    type: str
    size: str


@dataclass(frozen=True)
class Processor:
    machine: str
    cores: int
    """Those that a process may use."""
    cpuinfo: str
    """The first core's part of /proc/cpuinfo, or that much of it as another system tells."""
    caches: tuple[Cache, ...]

    @property
    def is_arm(self) -> bool:
        return _is_arm(self.machine)

    @property
    def identity(self) -> str:
        return _identity(self.cpuinfo)

    @property
    def flags(self) -> frozenset[str]:
        """The instruction sets, as Linux names them."""
        lines = (line.partition(":") for line in self.cpuinfo.splitlines())
        listed = (names for key, _, names in lines if key.strip() in ("flags", "Features"))
        return frozenset(" ".join(listed).split())

    def data_cache_bytes(self, level: int) -> int | None:
        """One core's data cache at `level`, if the system tells."""
        for cache in self.caches:
            size, holds_data = cache.size.strip(), cache.type.strip() != "Instruction"
            if cache.level.strip() == str(level) and holds_data and size[:-1].isdecimal():
                return int(size[:-1]) << (20 if size.endswith("M") else 10)
        return None


def this_processor() -> Processor:
    # Every Arm Mac has dot products.
    cpuinfo = "Features: asimddp" if sys.platform == "darwin" and is_arm() else _cpuinfo()
    return Processor(platform.machine(), usable_cores(), cpuinfo, tuple(_caches()))


def usable_cores() -> int:
    """The threads worth running, given this process's affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(
        cores, cgroup_quota(Path("/sys/fs/cgroup"), _read(Path("/proc/self/cgroup"))) or cores
    )


def cgroup_quota(root: Path, membership: str) -> int | None:
    """The tightest CPU quota, in cores, on the groups that `membership` lists or their parents."""
    quotas: list[int] = []
    for line in membership.splitlines():
        controllers, _, name = line.partition(":")[2].partition(":")
        group = Path(name.lstrip("/"))
        for parent in (group, *group.parents):
            directory = root / controllers / parent
            if not controllers:
                limits = _read(directory / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                limits = [_read(directory / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            else:
                break
            if len(limits) == 2 and all(limit.isdecimal() and int(limit) for limit in limits):
                quotas.append(math.ceil(int(limits[0]) / int(limits[1])))
    return min(quotas, default=None)


def is_arm() -> bool:
    return _is_arm(platform.machine())


def identity() -> str:
    """Differs between processors that must not share machine code."""
    return _identity(_cpuinfo()) if sys.platform == "linux" else platform.processor()


def _is_arm(machine: str) -> bool:
    return machine.lower() in ("aarch64", "arm64")


def _identity(cpuinfo: str) -> str:
    wanted = ("model", "flags", "Features", "CPU part")
    return "\n".join(line for line in cpuinfo.splitlines() if line.startswith(wanted))


def _cpuinfo() -> str:
    return _read(Path("/proc/cpuinfo")).partition("\n\n")[0]


def _caches() -> Iterable[Cache]:
    if sys.platform == "darwin":
        for level, name in (("1", "hw.l1dcachesize"), ("2", "hw.l2cachesize")):
            with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
                size = int(subprocess.check_output(["/usr/sbin/sysctl", "-n", name]))
                yield Cache(level, "Data", f"{size >> 10}K")
    for folder in sorted(_CPUS.glob("cpu0/cache/index*")):
        yield Cache(*(_read(folder / name) for name in ("level", "type", "size")))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
