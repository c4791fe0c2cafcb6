"""Measures the two roofs of a device: multiply-adds and memory traffic per second."""

import time
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from clmlc._common.cache import DiskCache
from clmlc.runtime.devices.targets import is_cpu, target_for
from clmlc.runtime.programs.building import Programs
from clmlc.runtime.programs.kernels import BoundLaunch, KernelFunctions

# Twelve independent chains cover the latency of two multiply-add units, and fit 16 registers.
_CHAINS = 12
_ROUNDS = 4096
_STREAM_BYTES = 128 << 20
_SECONDS_PER_ROOF = 0.25

_SOURCE = """
kernel void multiply_add(global T* out) {
  T chains[CHAINS];
  #pragma unroll
  for (int c = 0; c < CHAINS; c++) chains[c] = out[c] + (float)get_global_id(0);
  for (int round = 0; round < ROUNDS; round++) {
    #pragma unroll
    for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * 0.5f + 0.5f;
  }
  T total = 0;
  #pragma unroll
  for (int c = 0; c < CHAINS; c++) total += chains[c];
  out[CHAINS + get_global_id(0)] = total;
}

kernel void stream(global float16* data) { data[get_global_id(0)] *= 0.5f; }
"""


@dataclass(frozen=True)
class Peak:
    gflops: float
    """In fp32, with a multiply-add counted as two."""
    gbytes_per_second: float


def measure_peak(device: cl.Device) -> Peak:
    """The best rates seen in half a second."""
    vector_lanes = target_for(device).vector_lanes
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    macros = {"T": f"float{vector_lanes}", "CHAINS": _CHAINS, "ROUNDS": _ROUNDS}
    source = "".join(f"#define {name} {value}\n" for name, value in macros.items()) + _SOURCE
    # pyopencl's own programs and kernels fail if their caches are damaged or read-only.
    program = Programs(context, device, DiskCache.from_environment()).build(source)
    size = min(_STREAM_BYTES, device.max_mem_alloc_size)
    data = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
    cl.enqueue_fill_buffer(queue, data, np.zeros(1, np.float32), 0, size)

    def seconds_of(kernel: str, items: int, group: tuple[int, ...] = ()) -> float:
        grid = (items,), group
        launch = BoundLaunch(KernelFunctions(), queue, program.pointer, kernel, [data], grid)
        return _best_seconds(launch)

    items = device.max_compute_units * (256 if is_cpu(device) else 2048)
    bandwidth = 2 * size / seconds_of("stream", size // 64)
    seconds = seconds_of("multiply_add", items, (1,) if is_cpu(device) else ())
    rate = 2 * items * _CHAINS * _ROUNDS * vector_lanes / seconds
    return Peak(rate / 1e9, bandwidth / 1e9)


def _best_seconds(launch: BoundLaunch) -> float:
    launch.enqueue_with_event().wait()
    seconds: list[float] = []
    while sum(seconds) < _SECONDS_PER_ROOF:
        start = time.perf_counter()
        launch.enqueue_with_event().wait()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
