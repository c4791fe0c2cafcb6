"""A Debian root with Mesa's Adreno compiler, which needs no device. Making and using it needs root.

Run as a program inside that root, this builds the OpenCL C on its input, and Mesa prints the code.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

SUITE = "trixie"
PACKAGES = ("mesa-opencl-icd", "mesa-drm-shim", "python3")
SETTINGS = {
    "LD_PRELOAD": "libfreedreno_noop_drm_shim.so",
    "MESA_LOADER_DRIVER_OVERRIDE": "msm",
    "RUSTICL_ENABLE": "freedreno",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "IR3_SHADER_DEBUG": "disasm",
}
GPU = 4


def as_root(*command, **keywords):
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    return subprocess.run([*sudo, *map(str, command)], text=True, **keywords)


def set_up(root, mirror=None):
    """Downloads about 250 MB, once. Mesa 26.1 or later is in the suite's backports."""
    if list(Path(root).glob(f"usr/lib/*/{SETTINGS['LD_PRELOAD']}")):
        return
    if not shutil.which("debootstrap", path=f"{os.environ['PATH']}:/usr/sbin"):
        sys.exit("install debootstrap, such as with `apt-get install debootstrap`")
    quiet = {"stdout": subprocess.DEVNULL, "check": True}
    as_root("debootstrap", "--variant=minbase", SUITE, root, *filter(None, [mirror]), **quiet)
    script = f"""set -e
        cd /etc/apt
        sed 's/ {SUITE} / {SUITE}-backports /' sources.list >sources.list.d/backports.list
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends \
            -t {SUITE}-backports {" ".join(PACKAGES)}"""
    as_root("chroot", root, "sh", "-c", script, **quiet)


def disassembly(root, source, kernel, gpu):
    """What Mesa prints while it compiles one kernel of `source` for the Adreno numbered `gpu`."""
    settings = [f"{name}={value}" for name, value in {**SETTINGS, "FD_GPU_ID": gpu}.items()]
    program = ["python3", "-c", Path(__file__).read_text(), kernel]
    done = as_root("chroot", root, "env", *settings, *program, input=source, capture_output=True)
    if done.returncode:
        sys.exit(f"Mesa could not build {kernel}:\n{done.stderr[-2000:]}")
    return done.stderr


def build(source, kernel):
    library, pointer, by = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p, ctypes.byref
    for name in ("clCreateContext", "clCreateProgramWithSource", "clCreateKernel"):
        getattr(library, name).restype = pointer
    platform, device = pointer(), pointer()
    library.clGetPlatformIDs(1, by(platform), None)
    if library.clGetDeviceIDs(platform, ctypes.c_uint64(GPU), 1, by(device), None):
        sys.exit("Mesa has no such device")
    context = pointer(library.clCreateContext(None, 1, by(device), None, None, None))
    text = ctypes.c_char_p(source)
    program = pointer(library.clCreateProgramWithSource(context, 1, by(text), None, None))
    if library.clBuildProgram(program, 1, by(device), b"-cl-std=CL1.2 -w", None, None):
        sys.exit("the build failed")
    if not library.clCreateKernel(program, kernel.encode(), None):
        sys.exit("the program has no such kernel")


if __name__ == "__main__":
    build(sys.stdin.buffer.read(), sys.argv[1])
