#!/usr/bin/env python3
"""How time and memory grow with the job. Each row is a pair of runs that take turns, at the best of five."""

import json
import sys
from pathlib import Path

from timing import JOBS, Taken, dfsim, peak_mb, sets

ROUNDS = 5
Command = list[str | Path]


def run(job: str, *values: str) -> Command:
    return ["run", JOBS / f"{job}.toml", "--json", "--replicas", "0", *sets(*values)]


def best(*commands: Command) -> list[Taken]:
    rounds = [[dfsim(*command) for command in commands] for _ in range(ROUNDS)]
    if any(taken.status for turn in rounds for taken in turn):
        sys.exit(f"one of these failed: {commands}")
    return [min(runs, key=lambda taken: taken.wall_s) for runs in zip(*rounds, strict=True)]


def pair(name: str, first: Command, second: Command) -> None:
    a, b = best(first, second)
    bundles = json.loads(b.stdout)["bundles"] / json.loads(a.stdout)["bundles"]
    times = f"{a.cpu_s * 1e3:.0f} to {b.cpu_s * 1e3:.0f} ms | {b.cpu_s / a.cpu_s:.2f}x"
    print(f"| {name} | {bundles:.2f}x | {times} | {peak_mb(*first):.0f} to {peak_mb(*second):.0f} MB |", flush=True)


def main() -> None:
    print("| From, to | Bundles | CPU time | Ratio | Peak memory |\n|---|---|---|---|---|")
    wide, uneven = "num_workers=4000", ["job.sdk=python", "num_workers=100", "number_of_worker_harness_threads=10"]
    pair("Ideal model, default model: 10 workers", run("pool"), run("pool", "model="))
    pair("The same on 4,000 workers", run("pool", wide), run("pool", wide, "model="))
    pair("The same in Python, 10 threads on 4 processes", run("pool", *uneven), run("pool", *uneven, "model="))
    finer = ["job.scale=1000", "step.Work.cpu=1 ms", "step.Work.wait=500 us"]
    pair("1,000 times the elements in the same bundles", run("pool"), run("pool", *finer))
    pair(
        "4,000 workers of 4 threads, of 16", run("pool", wide), run("pool", wide, "number_of_worker_harness_threads=16")
    )
    tenth = ["job.scale=0.1", "max_num_workers=200", "step.Read.files=2000"]
    pair("20 stages: 200 workers, 2,000 and ten times the data", run("stages", *tenth), run("stages"))
    tenfold = ["job.scale=10", "step.Read.files=2e6"]
    pair("10,000 throttled callers: ten times the files", run("throttled"), run("throttled", *tenfold))
    pair("The same: ten times the calls in each file", run("throttled"), run("throttled", "job.scale=10"))
    tenfold = ["job.scale=10", "num_workers=500", "max_num_workers=4000"]
    pair("Streaming day: ten times the rate and workers", run("day"), run("day", *tenfold))
    pair("Streaming: 1 day, 10 days", run("day"), run("day", "job.duration=10 days"))

    axes = sets("step.Read.files=200000", f"sweep.num_workers={list(range(10, 74))}")
    sweep: Command = ["sweep", JOBS / "pool.toml", "--json", *axes]
    one, two = best([*sweep, "--jobs=1"], [*sweep, "--jobs=2"])
    speedup = one.wall_s / two.wall_s
    print(f"\nA sweep of 64 points: {one.wall_s:.2f} s on one core, {two.wall_s:.2f} s on two, {speedup:.2f}x")


if __name__ == "__main__":
    main()
