import os
import re
import subprocess
import sys
from dataclasses import dataclass

import apache_beam as beam
import pytest

import dfsim
from dfsim._binary import binary

tomllib = pytest.importorskip("tomllib")

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "MiB": 2**20}


@dataclass
class Scenario:
    text: str

    def __getitem__(self, path):
        """A value by its path, with `Step:key` for a step's. Times and sizes are numbers; what is absent is 0."""
        value = tomllib.loads(self.text)
        step, _, keys = path.rpartition(":")
        if step:
            (value,) = (each for each in value["step"] if each["name"] == step)
        for key in keys.split("."):
            value = value.get(key, 0) if value else 0
        if isinstance(value, dict) and "mean" in value:
            value = value["mean"]
        quantity = isinstance(value, str) and re.fullmatch(r"([\d.]+) (\w+)", value)
        return float(quantity[1]) * UNITS[quantity[2]] if quantity else value


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def profiled():
    """Profiles what a function adds to a pipeline."""

    def profile(build, size="1x", **options):
        pipeline = beam.Pipeline("FnApiRunner")
        build(pipeline)
        return Scenario(dfsim.profile(pipeline, size=size, out="job.toml", force=True, **options).read_text())

    return profile


@pytest.fixture
def read_scenario(tmp_path):
    return lambda name: Scenario((tmp_path / name).read_text())


@pytest.fixture
def command():
    """Runs `dfsim`, with this interpreter first on the path as in an active virtual environment."""

    def run(*arguments):
        path = {"PATH": sys.executable.rpartition("/")[0]}
        return subprocess.run([binary(), *arguments], capture_output=True, text=True, env=os.environ | path)

    return run
