"""What the benchmark scripts share: running the product, and printing Markdown tables."""

import json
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


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
