"""Calls the `dfsim` program."""

import os
import subprocess
import sys
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

type StrPath = str | os.PathLike[str]
type Json = dict[str, Any]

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
    # Jupyter forces colour on its subprocesses, and the codes would hide what kind each line is.
    plain = os.environ | {"NO_COLOR": "1"}
    done = subprocess.run([binary(), *arguments], capture_output=True, encoding="utf-8", check=False, env=plain)
    message = done.stderr.strip()
    # A missed target exits with 1, and is still an answer.
    if done.returncode not in (0, 1) or not done.stdout:
        raise DfsimError(message.partition("error: ")[2] or message or f"dfsim ended with status {done.returncode}")
    for line in message.splitlines() if warn else ():
        if line.startswith("warning: "):
            own = (str(Path(__file__).parent),)
            warnings.warn(line.removeprefix("warning: "), DfsimWarning, stacklevel=2, skip_file_prefixes=own)
        elif line.startswith("found: "):
            print(line, file=sys.stderr)
    return done.stdout
