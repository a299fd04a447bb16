"""What the benchmark scripts share: running the product, and printing Markdown tables."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

Json = dict[str, Any]


def timed(command: Sequence[object]) -> tuple[str, float]:
    """Run a command that must succeed, and give its output and its wall time in seconds."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr}{done.stdout}")
    return done.stdout, seconds


def measure(fabricbench: str, *arguments: object) -> tuple[list[Json], float]:
    """The measurements of `fabricbench run`, and its wall time."""
    output, seconds = timed([fabricbench, "run", *arguments, "--json"])
    return json.loads(output)["measurements"], seconds


def spread(values: Sequence[float]) -> float:
    """The whole range, as a fraction of the median."""
    return (max(values) - min(values)) / statistics.median(values)


def median_interval(values: list[float]) -> tuple[float, float]:
    """Holds the true median at least 95 times in 100, whatever the distribution, from 6 values."""
    ordered, count = sorted(values), len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


def round_count(text: str) -> int:
    if int(text) < 6:
        raise argparse.ArgumentTypeError("fewer than 6 rounds give no interval")
    return int(text)


def paired_ratio(own: Sequence[float], peer: Sequence[float]) -> list[str]:
    """Two cells: the median of the rounds' ratios, and its interval."""
    ratios = [one / other for one, other in zip(own, peer, strict=True)]
    low, high = median_interval(ratios)
    return [f"{statistics.median(ratios):.3f}", f"{low:.3f} to {high:.3f}"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
