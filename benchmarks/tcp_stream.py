#!/usr/bin/env python3
"""Measure tcp-stream beside iperf3 on loopback, in alternating runs."""

import argparse
import json
import socket
import subprocess
from statistics import median

from common import measure, print_table, spread, timed


def theirs(iperf3: str, streams: int, seconds: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    serve = [iperf3, "--server", "--one-off", "--bind", "127.0.0.1", "--port", port, "--forceflush"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            server.stdout.readline()
            client = [iperf3, "--client", "127.0.0.1", "--port", port, "--json"]
            output, _ = timed([*client, "--parallel", streams, "--time", seconds])
        finally:
            server.terminate()
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 8e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("iperf3", help="the path of iperf3")
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    rows = []
    for streams in (1, 4):
        run = ["tcp-stream", "--groups", "each", "--set", f"streams={streams}"]
        peers, ours = [], []
        for _ in range(options.rounds):
            peers.append(theirs(options.iperf3, streams, options.seconds))
            [result], _ = measure(options.fabricbench, *run, "--duration", f"{options.seconds}s")
            ours.append(result["bandwidth_gbs"])
        figures = [f"{median(peers):.2f}", f"{spread(peers):.1%}", f"{median(ours):.2f}"]
        rows.append([streams, *figures, f"{median(ours) / median(peers):.2f}"])
    print_table(["Streams", "iperf3, GB/s", "Its spread", "tcp-stream, GB/s", "Ratio"], rows)


if __name__ == "__main__":
    main()
