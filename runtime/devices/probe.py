"""A program that tries out drivers, in a process of its own because a broken one may crash it.

Its first argument is the settings of the ICD loader, as JSON. With no others it lists the
platforms. Given a platform's name and version and a device's position in it, it builds and runs
a kernel there: its own, after the text that follows, or a self-test whose source, build options
and number of work-items follow. It imports nothing of clmlc.
"""

import json
import os
import re
import sys

import numpy as np
import pyopencl as cl

_SOURCE = """
kernel void probe(global float *x) { x[get_global_id(0)] = 2.0f * x[get_global_id(0)] + 1.0f; }
"""


def _devices() -> list[cl.Device]:
    devices: list[cl.Device] = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return devices
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except cl.Error:
            continue
    return devices


def _run_kernel(device: cl.Device, guard: str) -> None:
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    values = np.arange(64, dtype=np.float32)
    result = np.empty_like(values)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    try:
        kernel = cl.Kernel(cl.Program(context, guard + _SOURCE).build(), "probe")
    except cl.Error as error:
        # The start of such a line is the path of a temporary file.
        causes = re.findall(r"error: (?:\S+:\d+:\d+: )?(.*)", str(error))
        sys.exit(f"a test kernel does not build ({causes[0].strip() if causes else error.code})")
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, values.shape, None)
    cl.enqueue_copy(queue, result, buffer)
    if not np.array_equal(result, 2 * values + 1):
        sys.exit("a test kernel gave wrong results")


def run_self_test(device: cl.Device, source: str, options: str, items: str) -> None:
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    verdicts = np.zeros(int(items), np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=verdicts)
    try:
        kernel = cl.Kernel(cl.Program(context, source).build(options), "self_test")
    except cl.Error:
        sys.exit("the self-test does not build")
    kernel.set_arg(0, buffer)
    query = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
    required = kernel.get_work_group_info(query, device)
    cl.enqueue_nd_range_kernel(queue, kernel, verdicts.shape, (max(required[0], 1),))
    cl.enqueue_copy(queue, verdicts, buffer)
    if not np.all(verdicts == 1):
        sys.exit("the self-test gave wrong results")


def main(settings: str, *arguments: str) -> None:
    os.environ.update(json.loads(settings))  # Only now, because importing pyopencl sets one.
    devices = _devices()
    if arguments:
        name, version, position, source, *self_test = arguments
        ours = [d for d in devices if (d.platform.name, d.platform.version) == (name, version)]
        if self_test:
            run_self_test(ours[int(position)], source, *self_test)
        else:
            _run_kernel(ours[int(position)], source)
    os._exit(0)  # Unloading a driver proves nothing, and some are slow at it or crash.


if __name__ == "__main__":
    main(*sys.argv[1:])
