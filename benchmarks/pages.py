#!/usr/bin/env python3
"""Time every page at 200 runs and at 2,000, which is five million measurements.

Both histories are served at once and asked in turn, so that a busy machine slows both alike.
Pages about one run ask for another each time, and so find nothing in the controller's memory.
"""

import argparse
import random
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import pages_data as data
from common import print_table, timed
from served import Served, serving

SHORT_DAYS, LONG_DAYS = 20, 200


def small(turn: int, hour: int = 0) -> str:
    """The id of a run on eight hosts. A hundred turns pass before one recurs."""
    return f"{'ab'[hour % 2]}-{data.day(turn % SHORT_DAYS)}-{turn // SHORT_DAYS % 5 * 2 + hour}"


def large(hour: int) -> str:
    return f"big-{data.LAST_DAY}-{hour}"


PAGES: dict[str, Callable[[int], str]] = {
    "Overview": lambda _: "/",
    "Fleet of 1,040 hosts": lambda _: "/fleet",
    "Fleet, searched": lambda turn: f"/fleet?q=big0{turn % 10}",
    "Host of 8": lambda turn: f"/fleet/a{turn % 8:04}",
    "Host of 1,024": lambda turn: f"/fleet/big{turn:04}",
    "Launch": lambda _: "/launch",
    "Runs": lambda _: "/runs",
    "Runs, filtered": lambda turn: f"/runs?host=a{turn % 8:04}&benchmark=peer-copy",
    "Run on 8 hosts": lambda turn: f"/runs/{small(turn)}",
    "Run on 1,024 hosts": lambda turn: f"/runs/{large(turn % 3)}",
    "Two runs compared": lambda turn: f"/compare?runs={small(turn)},{small(turn, 1)}",
    "Three clusters compared": lambda _: "/compare?clusters=a,b,big",
    "Two 1,024-host runs compared": lambda _: f"/compare?runs={large(0)},{large(1)}",
    "History of a cluster": lambda _: "/history?cluster=a",
    "History of a host": lambda turn: f"/history?host=a{turn % 8:04}",
    "Tokens": lambda _: "/access",
    "Audit log": lambda _: "/access/audit",
}


class Database:
    """A controller's data folder, with SQLite inside or a database on a Postgres server."""

    def __init__(self, stack: ExitStack, server: str | None, original: "Database | None") -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.name = f"fabricbench_pages_{secrets.token_hex(4)}"
        self.url = server and f"{server.rsplit('/', 1)[0]}/{self.name}"
        if server:
            template = f" TEMPLATE {original.name}" if original else ""
            timed(["psql", server, "-c", f"CREATE DATABASE {self.name}{template}"])
            stack.callback(timed, ["psql", server, "-c", f"DROP DATABASE {self.name} (FORCE)"])
        elif original:
            shutil.copytree(original.folder, self.folder, dirs_exist_ok=True)

    def arguments(self) -> list[str]:
        return [
            "serve",
            "--data",
            str(self.folder),
            *(["--database", self.url] if self.url else []),
        ]

    def execute(self, script: str) -> None:
        if self.url:
            (file := self.folder / "script.sql").write_text(f"{script}\nANALYZE;")
            timed(["psql", self.url, "-1", "-v", "ON_ERROR_STOP=1", "-f", file])
        else:
            with closing(sqlite3.connect(next(self.folder.glob("*.db")))) as connection:
                connection.executescript(f"BEGIN; {script} COMMIT;")


def seed(binary: str, database: Database) -> None:
    random.seed(1)
    runs = [data.run("ab"[hour % 2], 8, hour) for hour in range(data.RUNS_A_DAY)]
    with serving(binary, *database.arguments()) as served:
        for run in runs + [data.run("big", 1024, hour) for hour in range(3)]:
            served.request("/api/v1/imports", run)
            served.request(f"/api/v1/runs/{run['id']}/findings")
        while large(2).encode() not in served.request("/history?cluster=big"):
            time.sleep(0.2)
    database.execute(data.ENROL + "\n".join(map(data.copy_day, range(1, SHORT_DAYS))))


def time_page(both: list[Served], path: Callable[[int], str], turns: int) -> list[object]:
    times: list[list[float]] = [[], []]
    largest = 0
    for turn in range(turns):
        for side in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            largest = max(largest, len(both[side].request(path(turn))))
            times[side].append((time.perf_counter() - start) * 1e3)
    short, long = times
    p95 = sorted(long)[-(-turns * 95 // 100) - 1]
    figures = [f"{figure:.1f}" for figure in (long[0], median(long), p95)]
    return [*figures, f"{median(long) / median(short):.2f}", largest // 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabricbench", help="the path of a release build")
    parser.add_argument("--postgres", help="the URL of a server on which to create databases")
    parser.add_argument("--turns", type=int, default=60, help="requests for each page")
    options = parser.parse_args()

    with ExitStack() as stack:
        short = Database(stack, options.postgres, None)
        seed(options.fabricbench, short)
        long = Database(stack, options.postgres, short)
        long.execute("\n".join(map(data.copy_day, range(SHORT_DAYS, LONG_DAYS))))
        both = [
            stack.enter_context(serving(options.fabricbench, *database.arguments()))
            for database in (short, long)
        ]
        header = [
            "Page",
            "First, ms",
            "Median, ms",
            "p95, ms",
            "Median over that at 200 runs",
            "kB",
        ]
        print_table(
            header, ([name, *time_page(both, path, options.turns)] for name, path in PAGES.items())
        )


if __name__ == "__main__":
    main()
