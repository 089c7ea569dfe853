"""From a pipeline to a scenario file: measure here, and let the binary make the scenario."""

import importlib.util
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from dfsim._binary import DfsimError, Json, StrPath, call

if TYPE_CHECKING:
    from apache_beam import Pipeline

Size = str | int | float

#: The first release with a build for Python 3.14. The `beam` extra states it too.
OLDEST_BEAM = (2, 73)


def profile(
    pipeline: Pipeline | Callable[[], object],
    *,
    size: Size | Mapping[str, Size],
    out: StrPath,
    files: int | Mapping[str, int] | None = None,
    skip: Sequence[str] = (),
    real_sinks: bool = False,
    speed: float | None = None,
    force: bool = False,
) -> Path:
    """Runs a pipeline on this computer, on the sample that it reads, and writes a scenario for the full input.

    Args:
        pipeline: A pipeline that has not been run, or a function that builds and runs one, such as a script's `main`.
            The function is stopped when its first pipeline ends. No runner that it asks for is used.
        size: The full input: stored bytes (`"2 TB"`), elements (`5e9`), a multiple of the sample (`"1000x"`) or, for
            a streaming job, a rate (`"5000/s"`). A mapping gives one for each read, by its label.
        out: The scenario file to write.
        files: The number of files in the full input, or a mapping from reads to it.
        skip: Labels of steps that must not run, such as your own writers. Beam's sinks are skipped already.
        real_sinks: Let Beam's sinks write to their real outputs.
        speed: This computer's speed in N1 vCPUs, if you know it. It is estimated otherwise.
        force: Replace `out` if it exists.

    Returns:
        `out`, for `run`, `sweep`, `explain` and `plan`.
    """
    check_environment()
    if speed is not None and not math.isfinite(speed):
        raise DfsimError(f"the speed must be a number, not {speed}")
    from dfsim._profiler import Sample, with_first_pipeline

    target = Path(out).resolve()  # before the script can change directory
    _check_target(target, force)
    request: Json = {"dfsim_profile": 1, "size": _by_read(size), "files": _by_read(files), "speed": speed}

    def measure(built: Pipeline) -> str:
        with tempfile.TemporaryDirectory(prefix="dfsim-") as folder:
            sample = Sample(built, Path(folder), [skip] if isinstance(skip, str) else skip, real_sinks)
            graph, measurements = Path(folder, "pipeline.pb"), Path(folder, "profile.json")
            graph.write_bytes(sample.graph.SerializeToString())

            def scenario(measured: Json | None) -> str:
                measurements.write_text(json.dumps({**request, "name": target.stem, "sample": measured}))
                try:
                    return call("import", graph, measurements, warn=measured is not None)
                except DfsimError as error:  # The files' names mean nothing to the user.
                    raise DfsimError(re.sub(rf"{re.escape(folder)}\S+:\s+", "", str(error))) from None

            scenario(None)  # A mistyped size is refused now, and not after a long run.
            return scenario(sample.measure())

    _write(target, with_first_pipeline(pipeline, measure))
    return Path(out)


def check_environment() -> None:
    """Refuses where the profiler could not be imported."""
    if sys.platform == "win32":
        raise DfsimError("profiling needs Linux or macOS, for their CPU clocks; on Windows, use WSL")
    if importlib.util.find_spec("apache_beam") is None:
        raise DfsimError("profiling needs Apache Beam in this environment: pip install apache-beam")
    version = metadata.version("apache-beam")
    if tuple(map(int, version.split(".")[:2])) < OLDEST_BEAM:
        raise DfsimError(
            f"profiling needs Apache Beam {'.'.join(map(str, OLDEST_BEAM))} or later, and this is {version}"
        )


def _by_read(value: Size | Mapping[str, Size] | None) -> list[Json]:
    if isinstance(value, Mapping):
        return [{"read": read, "value": str(each)} for read, each in value.items()]
    return [] if value is None else [{"read": None, "value": str(value)}]


def _check_target(target: Path, force: bool) -> None:
    if target.exists() and not target.is_file():
        raise DfsimError(f"{target} is not a file; name the scenario to write, as in job.toml")
    if target.exists() and not force:
        raise DfsimError(f"{target} exists and may hold your edits; name another file, or pass --force (force=True)")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise DfsimError(f"cannot write {target}: its folder is missing or read-only")


def _write(target: Path, text: str) -> None:
    """Writes the whole file or nothing."""
    with tempfile.TemporaryDirectory(prefix=".dfsim-", dir=target.parent) as folder:
        whole = Path(folder, target.name)
        whole.write_text(text, encoding="utf-8")
        whole.replace(target)
