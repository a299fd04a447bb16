#!/usr/bin/env python3
"""Time Gloo's four collectives beside the same calls made directly in PyTorch, on loopback."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from common import measure, paired_ratio, print_table, round_count, timed

RANKS = 2


def direct(rank: int, store: str, size: int, samples: int) -> None:
    """One rank, in the environment's Python. Prints each call's time in microseconds."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    whole, other = torch.ones(size // 4), torch.ones(size // 4)
    chunk, chunks = torch.ones(size // 4 // RANKS), list(other.chunk(RANKS))
    calls: dict[str, Callable[[], object]] = {
        "all-to-all": lambda: dist.all_to_all_single(other, whole),
        "all-reduce": lambda: dist.all_reduce(whole),
        "all-gather": lambda: dist.all_gather(chunks, chunk),
        "reduce-scatter": lambda: dist.reduce_scatter_tensor(chunk, whole),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for name, call in calls.items():
        call()
        for _ in range(samples):
            dist.barrier()
            start = time.perf_counter()
            call()
            times[name].append((time.perf_counter() - start) * 1e6)
    print(json.dumps(times))
    dist.destroy_process_group()


def theirs(environment: Path, size: int, samples: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(RANKS) as pool:
        program = [environment / "bin/python3", __file__, "--rank"]
        commands = [[*program, rank, f"{folder}/store", size, samples] for rank in range(RANKS)]
        ranks = [json.loads(output) for output, _ in pool.map(timed, commands)]
    return {
        name: median(sum(call) / RANKS for call in zip(*(one[name] for one in ranks), strict=True))
        for name in ranks[0]
    }


def ours(fabricbench: str, environment: Path, size: int, samples: int) -> dict[str, float]:
    run = ["tutel", "--library", "gloo", "--env", f"torch={environment}", "-g", RANKS]
    found, _ = measure(fabricbench, *run, "--sizes", size, "--samples", samples)
    return {one["benchmark"]: one["time_us"] for one in found}


def row(name: str, peer: list[float], own: list[float]) -> list[str]:
    first, middle, third = quantiles(peer)
    times = [f"{middle / 1e3:.2f}", f"{(third - first) / middle:.1%}", f"{median(own) / 1e3:.2f}"]
    return [name, *times, *paired_ratio(own, peer)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("environment", type=Path, help="a Python environment with PyTorch")
    parser.add_argument("--mib", type=int, default=64, help="a multiple of 4")
    parser.add_argument("--samples", type=int, default=15)
    parser.add_argument("--rounds", type=round_count, default=41, help="at least 6")
    options = parser.parse_args()

    # One thread for each rank is also what torchrun sets.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    case = options.environment, options.mib << 20, options.samples
    peer: list[dict[str, float]] = []
    own: list[dict[str, float]] = []
    sides = [(peer, partial(theirs, *case)), (own, partial(ours, options.fabricbench, *case))]
    for done in range(1, options.rounds + 1):
        for times, side in sides:
            times.append(side())
        sides.reverse()
        print(f"Round {done} of {options.rounds}", file=sys.stderr)
    print_table(
        ["Collective", "PyTorch, ms", "Its middle half", "fabricbench, ms", "Ratio", "Interval"],
        [row(name, [one[name] for one in peer], [one[name] for one in own]) for name in peer[0]],
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        direct(int(sys.argv[2]), sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
    else:
        main()
