#!/usr/bin/env python3
"""Measure the graph kernels beside DGraph's method and a plain copy, and check their targets.

Four processes share one GPU, and take turns while their kernels are timed.
"""

import argparse
import sys
from collections.abc import Sequence

from common import Json, measure, print_table

OPERATIONS = ["graph-gather", "graph-scatter"]
WIDEST = 1 << 20
OVER_REFERENCE = {"graph-gather": 100.0, "graph-scatter": 2.0}
OF_COPY = {"graph-gather": 0.85, "graph-scatter": 0.5}
NOISE = 0.05


def kernel_us(result: Json) -> float:
    return float(result["observed"]["kernel_us"])


def pairs(options: argparse.Namespace, *settings: str) -> list[tuple[Json, Json]]:
    """The tuned and the reference result of each case."""
    arguments = ["--devices", options.devices, "--samples", "3", "--warmup", "0"]
    arguments += ["--env", options.env] if options.env else []
    for setting in [*settings, "kernel=tuned,reference"]:
        arguments += ["--set", setting]
    results, _ = measure(options.fabricbench, *OPERATIONS, *arguments)
    tuned, reference = (
        [result for result in results if result["case"]["kernel"] == kernel]
        for kernel in ["tuned", "reference"]
    )
    return list(zip(tuned, reference, strict=True))


def report(cases: Sequence[tuple[Json, Json]]) -> list[str]:
    """Print the figures, and give the targets that they miss."""
    rows, misses = [], []
    for tuned, reference in cases:
        name, graph, width = tuned["benchmark"], tuned["case"]["graph"], tuned["case"]["width"]
        speed_up = kernel_us(reference) / kernel_us(tuned)
        of_copy = tuned["observed"]["copy_us"] / kernel_us(tuned)
        times = [kernel_us(reference), kernel_us(tuned), tuned["observed"]["copy_us"]]
        rows.append([name, graph, width, *(f"{one:.2f}" for one in [*times, speed_up, of_copy])])
        least = OVER_REFERENCE[name] if (graph, width) == ("dgraph", WIDEST) else 1 - NOISE
        if speed_up < least:
            misses.append(f"{name}, {graph}, width {width}: under {least} times the reference")
        if (graph, width) == ("uniform", 128) and of_copy < OF_COPY[name]:
            misses.append(f"{name}, {graph}, width {width}: under {OF_COPY[name]} times a copy")
    header = ["Operation", "Graph", "Width", "Reference µs", "Tuned µs", "Copy µs"]
    print_table([*header, "Times the reference", "Times a copy"], rows)
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of the binary")
    parser.add_argument("--devices", default="0,0,0,0")
    parser.add_argument("--env", help="an environment with NVSHMEM and NVRTC")
    options = parser.parse_args()

    widths = sorted([1, 3, 33, 1001, WIDEST - 1, *(1 << power for power in range(2, 21))])
    misses = report(pairs(options, "graph=dgraph", "width=" + ",".join(map(str, widths))))
    misses += report(pairs(options, "graph=uniform", f"edge_count={1 << 20}", "width=1,4,33,128"))
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
