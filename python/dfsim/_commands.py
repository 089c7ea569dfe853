"""The `dfsim` binary's commands, as functions that return its JSON."""

import json
import os
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from dfsim import results
from dfsim._binary import Json, StrPath, call
from dfsim._scenario import Scenario, file_of, toml


class Shared(TypedDict, total=False):
    """The keywords of every command that simulates."""

    #: Paths and their values, as `--set` takes them.
    set: Mapping[str, object] | None
    #: Real Dataflow flags.
    flags: Sequence[str]
    #: A launcher's file to take the options from.
    options_from: StrPath | None
    seed: int | None
    #: A folder for the report.
    out: StrPath | None


def run(scenario: Scenario, *, replicas: int | None = None, **shared: Unpack[Shared]) -> results.Run:
    """Does the job finish, when, and at what cost and memory?"""
    return cast("results.Run", ask("run", [scenario], replicas=replicas, **shared))


def sweep(scenario: Scenario, *, replicas: int | None = None, **shared: Unpack[Shared]) -> results.Sweep:
    """A result for each machine type and thread count, or for each combination in the scenario's `[sweep]`."""
    return cast("results.Sweep", ask("sweep", [scenario], replicas=replicas, **shared))


def explain(scenario: Scenario, **shared: Unpack[Shared]) -> results.Explanation:
    """What limits the job, and what would each fix gain?"""
    return cast("results.Explanation", ask("explain", [scenario], **shared))


def plan(scenario: Scenario, **shared: Unpack[Shared]) -> results.Plan:
    """The cheapest options that meet the scenario's `[target]`. `best` is `None` when nothing does."""
    return cast("results.Plan", ask("plan", [scenario], **shared))


def limit(
    scenario: Scenario, path: str = "job.scale", *, until: str | None = None, **shared: Unpack[Shared]
) -> results.Limit:
    """How far a value can grow before the job misses its target, and what breaks then."""
    return cast("results.Limit", ask("limit", [scenario], path, until=until, **shared))


def compare(*scenarios: Scenario, **shared: Unpack[Shared]) -> results.Comparison:
    """Scenarios side by side, or one beside its variants."""
    return cast("results.Comparison", ask("compare", scenarios, **shared))


def check(*scenarios: Scenario, **shared: Unpack[Shared]) -> results.Checks:
    """Whether each job meets its `[target]`. A miss is an answer, and raises nothing."""
    return cast("results.Checks", ask("check", scenarios, **shared))


def sensitivity(scenario: Scenario, **shared: Unpack[Shared]) -> results.Sensitivity:
    """Which value moves the answer most."""
    return cast("results.Sensitivity", ask("sensitivity", [scenario], **shared))


def calibrate(scenario: Scenario, *, write: bool = False, **shared: Unpack[Shared]) -> results.Calibration:
    """Fits values to the `[[observed]]` runs. `write` puts them into the scenario's file."""
    if write and isinstance(scenario, Mapping):
        raise TypeError("a dictionary has no file to write to; pass the answer's `set` to the next command")
    return cast("results.Calibration", ask("calibrate", [scenario], *["--write"] * write, **shared))


def fleet(*scenarios: Scenario, max_vcpus: int | None = None, **shared: Unpack[Shared]) -> results.Fleet:
    """Several jobs together, sharing the services of one name and a quota of `max_vcpus`."""
    return cast("results.Fleet", ask("fleet", scenarios, max_vcpus=max_vcpus, **shared))


def forecast(
    scenario: Scenario, growth: str, *, months: int | None = None, **shared: Unpack[Shared]
) -> results.Forecast:
    """The job month by month, as its input grows by `growth`, such as "8%/month"."""
    return cast("results.Forecast", ask("forecast", [scenario], growth=growth, months=months, **shared))


def import_job(*files: StrPath, launch: str = "") -> Json:
    """A scenario, as a dictionary, from a pipeline's proto or a real job's exports or errors, and its launch."""
    return tomllib.loads(call("import", *(Path(file).absolute() for file in files), "--", launch))


def init(example: str = "starter") -> Json:
    """A built-in scenario, as a dictionary."""
    return tomllib.loads(call("init", "--", example))


def machines(*names: str, streaming: bool = False) -> list[Json]:
    """The machine types of these families or series, or else all."""
    return cast("list[Json]", json.loads(call("machines", "--json", *["--streaming"] * streaming, "--", *names)))


def schema() -> Json:
    """The JSON Schema of a scenario."""
    return cast("Json", json.loads(call("schema")))


def ask(command: str, scenarios: Sequence[Scenario], *words: str, **options: Any) -> object:
    values, flags = options.pop("set", None) or {}, options.pop("flags", ())
    if isinstance(flags, str):
        raise TypeError("flags is a list, as in ['--num_workers=4']")
    given = {
        name: os.fspath(it) if isinstance(it, os.PathLike) else it for name, it in options.items() if it is not None
    }
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    arguments += [f"--set={path}={toml(value)}" for path, value in values.items()]
    with tempfile.TemporaryDirectory(prefix="dfsim-") as folder:
        files = [file_of(scenario, Path(folder), place) for place, scenario in enumerate(scenarios)]
        return json.loads(call(command, *files, *words, "--json", *arguments, "--", *flags))
