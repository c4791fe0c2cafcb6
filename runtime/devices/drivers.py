"""Finds the installed OpenCL drivers and loads those that do not crash."""

import contextlib
import ctypes
import functools
import os
import shutil
import site
import sys
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices import processor
from clmlc.runtime.devices.facts import AnyDevice, platform_name
from clmlc.runtime.devices.forks import (
    SPAWN_ADVICE,
    DriverLock,
    forked_while_busy,
    require_idle_at_fork,
)
from clmlc.runtime.devices.pocl_cache import give_pocl_a_cache
from clmlc.runtime.devices.rules import INTEL_PLATFORM, POCL_PLATFORM
from clmlc.runtime.devices.verdicts import probe

_INTEL_LIBRARY = "libintelocl.so"
_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"
_LIBRARY_DIRECTORIES = (
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
)
_SETTING_PREFIXES = ("POCL_", "CL_CONFIG_", "RUSTICL_", "OCLGRIND_", "LD_", "CUDA_VISIBLE_")
_WHEEL_DIRECTORY = Path(cl.__file__).parent / ".libs"
_LOADING = DriverLock()


@dataclass(frozen=True)
class Drivers:
    """What the ICD loader has loaded. It does that once in a process."""

    platforms: tuple[cl.Platform, ...]
    broken: Mapping[str, str]
    """What is wrong with each library that was kept from the loader."""
    settings: Mapping[str, str]
    """The environment in which a child process sees the same platforms."""
    state: object
    """Changes whenever a verdict on a driver might."""
    process: int = field(default_factory=os.getpid)


def load_drivers() -> Drivers:
    require_idle_at_fork()
    with _LOADING:
        return _load_drivers()


def is_pocl(device: AnyDevice) -> bool:
    return platform_name(device).startswith(POCL_PLATFORM)


def is_intel_cpu(device: AnyDevice) -> bool:
    kind = device.type & ~cl.device_type.DEFAULT
    return kind == cl.device_type.CPU and INTEL_PLATFORM in platform_name(device)


def is_lost_in_fork(device: cl.Device, process: int) -> bool:
    """A fork leaves a driver's threads behind. Most drivers then wait for them for ever."""
    return os.getpid() != process and (forked_while_busy() or not is_intel_cpu(device))


def require_same_process(device: cl.Device, process: int) -> None:
    if is_lost_in_fork(device, process):
        require_idle_at_fork()
        raise Error(
            f"{device.platform.name} cannot be used in a fork of a process that has used it; "
            f"{SPAWN_ADVICE}"
        )


def driver_settings() -> list[tuple[str, str]]:
    """The environment variables that change how drivers behave."""
    names = (name for name in os.environ if name.startswith(_SETTING_PREFIXES))
    return sorted((name, os.environ[name]) for name in names if name != "POCL_CACHE_DIR")


def installation_advice(system: str = sys.platform) -> str:
    if system == "darwin":
        return "macOS has OpenCL built in; for a CPU driver, run `conda install pocl pyopencl`."
    if system == "win32":
        return "Install your GPU's current driver, or for the CPU `pip install intel-opencl-rt`."
    packaged = "`apt install pocl-opencl-icd`, `dnf install pocl` or `conda install pocl`"
    if processor.is_arm():
        return f"Install your GPU's OpenCL driver, or one for the CPU: {packaged}."
    return (
        "Install your GPU's OpenCL driver, or one for the CPU: "
        "`pip install intel-opencl-rt intel-cmplr-lib-rt`, "
        f"`pip install pocl-binary-distribution` (which needs `ld`, from binutils), {packaged}."
    )


@functools.cache
def _load_drivers() -> Drivers:
    if os.environ.get("OCL_ICD_FILENAMES") == "":
        del os.environ["OCL_ICD_FILENAMES"]  # ocl-icd can write out of bounds if it is empty.
    _limit_threads()
    give_pocl_a_cache()
    registered = _registered_libraries()
    added = _unregistered_libraries(registered)
    libraries = sorted({*registered, *added, *_icd_libraries(_WHEEL_DIRECTORY)})
    state = (
        [_file_state(library) for library in libraries],
        driver_settings(),
        shutil.which("ld"),
        processor.identity(),
        cl.__file__,
        cl.VERSION_TEXT,
    )
    settings = (
        {"OCL_ICD_FILENAMES": os.pathsep.join([*_named_libraries(), *added])} if added else {}
    )
    broken: dict[str, str] = {}
    if problem := probe([], settings, state):
        broken = _find_broken(libraries, state)
        settings = _only([name for name in libraries if name not in broken])
        if probe([], settings, (state, broken)):
            return Drivers((), broken or {"the OpenCL loader": problem}, settings, state)
    with _environment(settings):
        platforms = _platforms()
    # The loader has made up its mind already if the application used pyopencl first.
    for library in added:
        if library not in broken:
            platforms += _platforms_behind_loader(library, platforms)
    return Drivers(tuple(dict.fromkeys(platforms)), broken, settings, state)


def _platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:
        return []


def _platforms_behind_loader(library: str, known: list[cl.Platform]) -> list[cl.Platform]:
    """The platform of `library` if the loader lacks it. Its objects dispatch calls themselves."""
    handle_type = ctypes.POINTER(ctypes.c_void_p)
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, handle_type, ctypes.c_void_p)
    handle = ctypes.c_void_p()
    if "oclgrind" in os.environ.get("LD_PRELOAD", ""):
        return []  # It replaces the loader, and takes every object for its own.
    try:
        look_up = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except (OSError, AttributeError):
        return []
    look_up.restype = ctypes.c_void_p
    address = look_up(b"clIcdGetPlatformIDsKHR")
    if not address or signature(address)(1, ctypes.byref(handle), None) or not handle.value:
        return []
    if any(platform.int_ptr == handle.value for platform in known):
        return []
    return [cl.Platform.from_int_ptr(handle.value)]


def _find_broken(libraries: list[str], state: object) -> dict[str, str]:
    problems = {name: probe([], _only([name]), (state, name)) for name in libraries}
    return {name: problem for name, problem in problems.items() if problem}


def _only(libraries: list[str]) -> dict[str, str]:
    """Settings that replace the system's list of drivers, and the one in pyopencl's wheel."""
    no_drivers = str(Path(__file__).parent)
    named = {"OCL_ICD_FILENAMES": os.pathsep.join(libraries)} if libraries else {}
    return {**named, "OCL_ICD_VENDORS": no_drivers, "PYOPENCL_HOME": no_drivers}


def _named_libraries() -> list[str]:
    return [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]


def _registered_libraries() -> list[str]:
    vendors = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    if vendors and not os.path.isdir(vendors) and not vendors.endswith(".icd"):
        return [*_named_libraries(), vendors]
    places = [vendors] if vendors else ["/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors"]
    # Only conda's loader reads the environment's own directory.
    if not vendors and not os.path.isdir(f"{sys.prefix}/conda-meta"):
        places.pop()
    return _named_libraries() + [name for place in places for name in _icd_libraries(Path(place))]


def _icd_libraries(place: Path) -> list[str]:
    libraries: list[str] = []
    for file in sorted(place.glob("*.icd")) if os.path.isdir(place) else [place]:
        with contextlib.suppress(OSError, UnicodeError):
            name = file.read_text().strip()
            libraries.append(str(place / name) if os.path.isfile(place / name) else name)
    return libraries


def _unregistered_libraries(registered: list[str]) -> list[str]:
    """Intel's wheel registers a wrong path, and containers mount NVIDIA's driver unregistered."""
    vendors = os.environ.get("OCL_ICD_VENDORS")
    if vendors and not os.path.isdir(vendors):
        return []  # The user has asked for one driver alone.
    if sys.platform == "win32":
        wheel = Path(sys.prefix, "Library", "bin", "intelocl64.dll")
        return [str(wheel)] if wheel.is_file() and str(wheel) not in registered else []
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    prefixes = [sys.prefix, site.getuserbase(), "/usr/local"]
    intel = [Path(prefix, "lib") for prefix in prefixes] + [path.parent.parent for path in packages]
    found = [_locate(_INTEL_LIBRARY, intel)]
    if not vendors:
        found.append(_locate(_NVIDIA_LIBRARY, _search_path()))
    known = [Path(name).name for name in registered if os.path.isfile(name) or os.sep not in name]
    return [str(path) for path in found if path and not any(n.startswith(path.name) for n in known)]


def _search_path() -> list[Path]:
    directories = [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *_LIBRARY_DIRECTORIES]
    return [Path(directory) for directory in directories if directory]


def _locate(name: str, directories: list[Path]) -> Path | None:
    return next((place / name for place in directories if os.path.isfile(place / name)), None)


def _file_state(library: str) -> tuple[str, int, int]:
    try:
        status = os.stat(_locate(library, _search_path()) or library)
    except OSError:
        return library, 0, 0
    return library, status.st_size, status.st_mtime_ns


def _limit_threads() -> None:
    """CPU drivers start a thread for each of the machine's cores, whatever this process may use."""
    cores = processor.usable_cores()
    if cores < (os.cpu_count() or 1):
        for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "DPCPP_CPU_NUM_CUS"):
            os.environ.setdefault(name, str(cores))


@contextlib.contextmanager
def _environment(settings: Mapping[str, str]) -> Generator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
