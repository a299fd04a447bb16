#!/usr/bin/env python3
"""Measure the disk beside fio, with the same size, block and depth, in alternating runs.

With --gpu, also measure the path between the disk and a GPU against the slower of its two legs.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from statistics import median

from common import measure, print_table, timed

PASSES = 5


def fio(options: argparse.Namespace, folder: str, direction: str) -> float:
    """Like ours: a file that was written before, one warm pass, and a flush after each write."""
    job = [options.fio, "--name=peer", f"--directory={folder}", f"--size={options.size_mib}M"]
    job += [f"--bs={options.block_kib}k", f"--iodepth={options.depth}", "--direct=1"]
    job += ["--ioengine=io_uring", "--end_fsync=1", "--output-format=json"]
    # Our buffers lie on huge pages. On small ones, fio can be several times slower.
    job = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", *job, "--iomem_align=2M"]
    timed([*job, "--rw=write"])
    passes = [timed([*job, f"--rw={direction}"])[0] for _ in range(PASSES + 1)][1:]
    return median(float(json.loads(one)["jobs"][0][direction]["bw_bytes"]) for one in passes) / 1e9


def ours(options: argparse.Namespace, benchmark: str, *more: str) -> float:
    if benchmark.startswith("disk"):
        more += ("--scratch", options.folder, "--samples", str(PASSES))
        more += ("--set", f"block_bytes={options.block_kib}KiB", "--set", f"depth={options.depth}")
    results, _ = measure(options.fabricbench, benchmark, "--sizes", f"{options.size_mib}MiB", *more)
    return float(results[0]["bandwidth_gbs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("folder", help="a folder on the disk")
    parser.add_argument("--fio", help="the path of the peer")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--size-mib", type=int, default=512)
    parser.add_argument("--block-kib", type=int, default=1024)
    parser.add_argument("--depth", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(options.rounds):
        for direction, link in (("read", "host-to-device"), ("write", "device-to-host")):
            disk = ours(options, f"disk-{direction}")
            if options.fio:
                with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                    pairs[f"{direction}, beside fio"].append(
                        (disk, fio(options, folder, direction))
                    )
            if options.gpu:
                whole = ours(options, f"disk-{direction}", "--set", "target=gpu")
                slower = min(disk, ours(options, link))
                pairs[f"{direction} with a GPU, beside the slower leg"].append((whole, slower))
    rows = []
    for name, rates in pairs.items():
        own, peer = (median(side) for side in zip(*rates, strict=True))
        ratios = [a / b for a, b in rates]
        each = f"{min(ratios):.2f} to {max(ratios):.2f}"
        rows.append([name, f"{own:.2f}", f"{peer:.2f}", f"{own / peer:.2f}", each])
    print_table(["GB/s", "Ours", "Reference", "Ratio", "Ratio in each round"], rows)


if __name__ == "__main__":
    main()
