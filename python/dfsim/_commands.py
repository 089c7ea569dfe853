"""The `dfsim` binary's commands, as functions that return its JSON."""

import json
import os
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]
Json = dict[str, Any]

BAD_INPUT = 2


class DfsimError(Exception):
    """dfsim refused its input. The message says why."""


class DfsimWarning(UserWarning):
    """dfsim gave an answer, but something about it should be known."""


def binary() -> Path:
    """The program that `DFSIM` names, or else the one installed with this package, whatever `PATH` holds."""
    if path := os.environ.get("DFSIM"):
        return Path(path)
    installed = (file for file in metadata.files("dfsim") or () if file.name in ("dfsim", "dfsim.exe"))
    return Path(next(installed).locate())


def call(*arguments: StrPath, warn: bool = True) -> str:
    """Runs the binary and returns its output. Its warnings become Python's, and its errors exceptions."""
    done = subprocess.run([binary(), *arguments], capture_output=True, encoding="utf-8", check=False)
    message = done.stderr.strip()
    # A plan that nothing meets exits with 1, and is still an answer.
    if done.returncode not in (0, 1) or not done.stdout:
        raise DfsimError(message.partition("error: ")[2] or message or f"dfsim ended with status {done.returncode}")
    for line in message.splitlines():
        if warn and line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), DfsimWarning, stacklevel=4)
    return done.stdout


def run(
    scenario: StrPath,
    *,
    set: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
    seed: int | None = None,
    replicas: int | None = None,
    out: StrPath | None = None,
) -> Json:
    """Does the job finish, when, and at what cost and memory?

    `set` maps paths to values, as `--set` does. `flags` are real Dataflow flags. `out` is a folder for the report.
    """
    return _ask("run", scenario, set, flags, seed=seed, replicas=replicas, out=out)


def sweep(
    scenario: StrPath,
    *,
    set: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
    seed: int | None = None,
    out: StrPath | None = None,
) -> Json:
    """A result for each machine type and thread count, or for each combination in the scenario's `[sweep]`."""
    return _ask("sweep", scenario, set, flags, seed=seed, out=out)


def explain(
    scenario: StrPath, *, set: Mapping[str, object] | None = None, flags: Sequence[str] = (), seed: int | None = None
) -> Json:
    """What limits the job, and what would each fix gain?"""
    return _ask("explain", scenario, set, flags, seed=seed)


def plan(
    scenario: StrPath, *, set: Mapping[str, object] | None = None, flags: Sequence[str] = (), seed: int | None = None
) -> Json:
    """The cheapest options that meet the scenario's `[target]`. `best` is `None` when nothing does."""
    return _ask("plan", scenario, set, flags, seed=seed)


def fleet(
    scenarios: Sequence[StrPath],
    *,
    max_vcpus: int | None = None,
    set: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
    seed: int | None = None,
    out: StrPath | None = None,
) -> Json:
    """Several jobs together, sharing the services of one name and a quota of `max_vcpus`."""
    return _ask("fleet", scenarios, set, flags, max_vcpus=max_vcpus, seed=seed, out=out)


def forecast(
    scenario: StrPath,
    growth: str,
    *,
    months: int | None = None,
    set: Mapping[str, object] | None = None,
    flags: Sequence[str] = (),
    seed: int | None = None,
    out: StrPath | None = None,
) -> Json:
    """The job month by month, as its input grows by `growth`, such as "8%/month"."""
    return _ask("forecast", scenario, set, flags, growth=growth, months=months, seed=seed, out=out)


def _ask(
    command: str, scenarios: StrPath | Sequence[StrPath], values: Mapping[str, object] | None, flags: Sequence[str], **options: object
) -> Json:
    if isinstance(flags, str):
        raise TypeError("flags is a list, as in ['--num_workers=4']")
    arguments = [f"--{name.replace("_", "-")}={value}" for name, value in options.items() if value is not None]
    arguments += [f"--set={path}={_toml(value)}" for path, value in (values or {}).items()]
    files = [Path(file).absolute() for file in ([scenarios] if isinstance(scenarios, str | os.PathLike) else scenarios)]
    answer: Json = json.loads(call(command, *files, "--json", *arguments, "--", *flags))
    return answer


def _toml(value: Any) -> str:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, which notebooks are full of
        value = value.tolist()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
