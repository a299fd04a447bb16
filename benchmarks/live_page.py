#!/usr/bin/env python3
"""Time how long a result takes from the controller's commit to a run's page in Chromium."""

import argparse
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from statistics import median
from typing import Any

from common import Json, print_table
from served import Served, serving

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server "
    "--disable-background-networking --disable-component-update --disable-sync"
)
# Notes when each count of finished cases is first painted. A run that has ended has no bar.
WATCH = """
window.seen = [];
new MutationObserver(() => {
  const count = document.querySelector("progress")?.value ?? Number.MAX_SAFE_INTEGER;
  requestAnimationFrame(() => window.seen.push([count, Date.now() / 1000]));
}).observe(document.querySelector("main"), { childList: true });
"""


def drive(url: str, body: Json | None) -> Any:
    """One WebDriver command. With no body, it ends the session."""
    method, text = ("DELETE", None) if body is None else ("POST", json.dumps(body).encode())
    with urllib.request.urlopen(urllib.request.Request(url, text, method=method)) as response:
        return json.load(response)["value"]


def open_browser(stack: ExitStack) -> str:
    """The URL of a WebDriver session."""
    driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True)
    stack.callback(driver.terminate)
    started = next(line for line in driver.stdout or () if "successfully" in line)
    url = f"http://127.0.0.1:{started.split()[-1].rstrip('.')}/session"
    flags = FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else [])
    options = {"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}
    session = f"{url}/{drive(url, options)['sessionId']}"
    stack.callback(drive, session, None)
    return session


def commits(served: Served, run: str) -> dict[int, float]:
    """For each count of results, the last time at which the store was seen without it."""
    times: dict[int, float] = {}
    known, before = None, 0.0
    while True:
        asked = time.time()
        status = json.loads(served.request(f"/api/v1/runs/{run}/status"))
        count = sum(status["outcomes"].values())
        if known is not None:
            times |= dict.fromkeys(range(known + 1, count + 1), before)
        if status["state"] not in ("queued", "running"):
            return times
        known, before = count, asked
        time.sleep(0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    options = parser.parse_args()
    spec: Json = {"benchmarks": ["host-copy"], "parameters": {"threads": [1]}}
    spec |= {"sizes": [4096 * step for step in range(1, 21)], "sampling": {"duration_s": 1}}

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        served = stack.enter_context(serving(options.fabricbench, "up", "--data", folder))
        session = open_browser(stack)
        drive(f"{session}/url", {"url": served.sign_in_url})
        run = json.loads(served.request("/api/v1/runs", {"spec": spec}))["id"]
        drive(f"{session}/url", {"url": f"{served.url}/runs/{run}"})
        drive(f"{session}/execute/sync", {"script": WATCH, "args": []})
        stored = commits(served, run)
        time.sleep(2)
        seen = drive(f"{session}/execute/sync", {"script": "return window.seen", "args": []})
    lags = [min(at for shown, at in seen if shown >= count) - stored[count] for count in stored]
    row = [len(lags), f"{median(lags) * 1e3:.0f}", f"{max(lags) * 1e3:.0f}"]
    print_table(["Results", "Median, ms", "Slowest, ms"], [row])


if __name__ == "__main__":
    main()
