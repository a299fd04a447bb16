#!/usr/bin/env python3
"""Time one run started locally and through a controller, and weigh the idle agent."""

import argparse
import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from common import measure, print_table, timed


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for_agent(url: str, token: str) -> None:
    request = urllib.request.Request(f"{url}/api/v1/agents")
    request.add_header("Authorization", f"Bearer {token}")
    for _ in range(300):
        try:
            with urllib.request.urlopen(request) as response:
                if '"name"' in json.dumps(json.load(response)):
                    return
        except OSError:
            pass
        time.sleep(0.1)
    raise SystemExit("the agent did not join")


def idle_state(pid: int) -> list[list[object]]:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    rows: list[list[object]] = [
        ["Idle agent, resident", f"{int(status['VmRSS'].split()[0]) * 1024 / 1e6:.1f} MB"],
        ["Idle agent has libcuda loaded", "libcuda" in Path(f"/proc/{pid}/maps").read_text()],
    ]
    if shutil.which("nvidia-smi"):
        listed, _ = timed(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"])
        rows.append(["Processes with a GPU context", len(listed.split())])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("--benchmark", default="host-to-device")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    url, token, binary = f"http://{address}", secrets.token_hex(16), options.fabricbench
    os.environ.update(FABRICBENCH_ADMIN_TOKEN=token, FABRICBENCH_TOKEN=token)
    run = [options.benchmark, "--sizes", "4MiB,64MiB", "--samples", "10"]
    with ExitStack() as stack:
        data = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(running(binary, "serve", "--listen", address, "--data", f"{data}/c"))
        agent = stack.enter_context(
            running(binary, "agent", "--controller", url, "--data", f"{data}/a")
        )
        wait_for_agent(url, token)
        rounds = [
            (measure(binary, *run)[1], measure(binary, *run, "--controller", url)[1])
            for _ in range(options.rounds)
        ]
        local, remote = (median(side) for side in zip(*rounds, strict=True))
        time.sleep(1)
        rows: list[list[object]] = [["Started locally", f"{local:.2f} s"]]
        rows.append(["Through the controller", f"{remote:.2f} s"])
        print_table(["What", "Measured"], rows + idle_state(agent.pid))


if __name__ == "__main__":
    main()
