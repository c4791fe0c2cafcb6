"""What the operating system knows about this machine's processor."""

import contextlib
import math
import os
import platform
import subprocess
import sys
from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")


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


def data_cache_bytes(level: int) -> int | None:
    """One core's data cache at `level`, if the system tells."""
    if sys.platform == "darwin":
        name = "hw.l1dcachesize" if level == 1 else f"hw.l{level}cachesize"
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            return int(subprocess.check_output(["/usr/sbin/sysctl", "-n", name]))
    for cache in sorted(_CPUS.glob("cpu0/cache/index*")):
        size = _read(cache / "size")
        holds_data = _read(cache / "type") != "Instruction"
        if _read(cache / "level") == str(level) and holds_data and size[:-1].isdecimal():
            return int(size[:-1]) << (20 if size.endswith("M") else 10)
    return None


def is_arm() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


def flags() -> frozenset[str]:
    """The instruction sets, as Linux names them. Every Arm Mac has dot products."""
    if sys.platform == "darwin":
        return frozenset(["asimddp"] if is_arm() else [])
    lines = (line.partition(":") for line in identity().splitlines())
    listed = (names for key, _, names in lines if key.strip() in ("flags", "Features"))
    return frozenset(" ".join(listed).split())


def identity() -> str:
    """Differs between processors that must not share machine code."""
    if sys.platform != "linux":
        return platform.processor()
    first_core = _read(Path("/proc/cpuinfo")).partition("\n\n")[0].splitlines()
    wanted = ("model", "flags", "Features", "CPU part")
    return "\n".join(line for line in first_core if line.startswith(wanted))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
