#!/usr/bin/env python3
"""Measure `host-copy` beside the C library's memcpy, and as its threads double."""

import argparse
import ctypes
import ctypes.util
import mmap
import os
import time
from statistics import median

from common import measure, print_table


def memcpy_rate(size: int) -> float:
    memcpy = ctypes.CDLL(ctypes.util.find_library("c")).memcpy
    memcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    buffers = [mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) for _ in range(2)]
    for buffer in buffers:
        buffer.madvise(mmap.MADV_HUGEPAGE)
        buffer.write(os.urandom(1 << 20) * (size >> 20))
    target, source = (ctypes.addressof(ctypes.c_char.from_buffer(one)) for one in buffers)
    times = []
    for _ in range(21):
        start = time.perf_counter()
        memcpy(target, source, size)
        times.append(time.perf_counter() - start)
    return size / median(times) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("--size-mib", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    cpus = len(os.sched_getaffinity(0))
    counts = sorted({min(1 << power, cpus) for power in range(cpus.bit_length() + 1)})
    arguments = ["--sizes", f"{options.size_mib}MiB", "--set"]
    arguments.append("threads=" + ",".join(map(str, counts)))
    ours, library = [], []
    for _ in range(options.rounds):
        results, _ = measure(options.fabricbench, "host-copy", *arguments)
        ours.append([result["bandwidth_gbs"] for result in results])
        library.append(memcpy_rate(options.size_mib << 20))
    rates = [median(rounds) for rounds in zip(*ours, strict=True)]
    rows = [
        [count, f"{rate:.1f}", f"{rate / median(library):.2f}"]
        for count, rate in zip(counts, rates, strict=True)
    ]
    print_table(["Threads", "GB/s", f"Times memcpy on one thread ({median(library):.1f})"], rows)


if __name__ == "__main__":
    main()
