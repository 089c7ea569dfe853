"""Python's values as a scenario's."""

import json
from collections.abc import Mapping
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from dfsim._binary import StrPath

#: A scenario file, or the dictionary that `tomllib` would read from one.
type Scenario = StrPath | Mapping[str, Any]

_FILES = ("file", "csv", "catalog", "monitoring")


def toml(value: Any) -> str:
    """One value, on one line. `None` is the empty text that takes a value out."""
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, which notebooks are full of
        value = value.tolist()
    match value:
        case Mapping():
            return "{" + ", ".join(_entries(value)) + "}"
        case list() | tuple() | range():
            return "[" + ", ".join(map(toml, value)) + "]"
        case timedelta():
            return toml(f"{value.total_seconds():f}".rstrip("0").rstrip(".") + " s")
        case PathLike():
            return toml(str(Path(value).absolute()))
        case None:
            return toml("")
    return json.dumps(value, ensure_ascii=False)


def file_of(scenario: Scenario, folder: Path, place: int) -> Path:
    """A dictionary is written to `folder`. The files that it names are found from the working directory."""
    if not isinstance(scenario, Mapping):
        return Path(scenario).absolute()
    file = folder / f"scenario-{place + 1}.toml"
    file.write_text("\n".join(_entries(_with_paths(scenario))), encoding="utf-8")
    return file


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [f"{toml(key)} = {toml(value)}" for key, value in table.items() if value is not None]


def _with_paths(value: Any, key: str = "") -> Any:
    match value:
        case Mapping():
            return {name: _with_paths(item, name) for name, item in value.items()}
        case list() | tuple():
            return [_with_paths(item, key) for item in value]
        case str() if key in _FILES:
            return Path(value)
    return value
