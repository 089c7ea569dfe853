#!/usr/bin/env bash
# Builds the wheel, installs it with Beam in a fresh environment outside the checkout, and checks it there.
# PROFILE picks the Cargo profile; `dev` reuses the build that `cargo test` made.
set -euo pipefail

source=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PYTHONDONTWRITEBYTECODE=1
unset DFSIM PYTHONPATH

python3 -m venv "$work/venv"
export PATH="$work/venv/bin:$PATH"
pip install --quiet --disable-pip-version-check maturin
(cd "$source" && maturin build --locked --profile "${PROFILE:-dev}" --out "$work/wheels")
pip install --quiet --disable-pip-version-check "$(echo "$work"/wheels/*.whl)[dev]"

(cd "$source" && ruff check --no-cache && ruff format --check --no-cache && mypy --cache-dir "$work/mypy")

# Away from the sources, so that the tests import what the wheel installed.
cp -r "$source"/{tests,proof,pyproject.toml} "$source/../docs/python.md" "$work"
cd "$work"
python -m pytest -q -p no:cacheprovider

# The profiler reaches into the SDK's harness, so it is also tried on the oldest release that it accepts.
pip install --quiet --disable-pip-version-check 'apache-beam==2.73.*'
python -m pytest -q -p no:cacheprovider tests/test_measuring.py tests/test_safety.py
