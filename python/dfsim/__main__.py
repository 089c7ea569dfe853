"""`python -m dfsim profile`, which wraps an unchanged pipeline script. Other commands go to the binary."""

import argparse
import importlib.util
import os
import runpy
import shlex
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from dfsim import DfsimError, DfsimWarning, profile
from dfsim._binary import BAD_INPUT, binary
from dfsim._profile import check_environment

# Left alone, these libraries spread one element over every core, and their idle threads spin.
NATIVE_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dfsim profile",
        usage="%(prog)s --size SIZE [options] (SCRIPT | -m MODULE) [its arguments]",
        description="Run a Beam pipeline script on this computer, on a sample, and write a scenario for the full "
        "input. The script's own code runs. Beam's sinks write nothing real, and no Dataflow job is launched.",
        epilog="example: dfsim profile --size 2TB job.py --input sample.txt --output counts",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--size",
        action="append",
        required=True,
        metavar="[READ=]SIZE",
        help="the full input: stored bytes (2TB), elements (5e9), a multiple of the sample (1000x) or, for a "
        "streaming job, a rate (5000/s); repeat it to size each read by its label",
    )
    add("--files", action="append", default=[], metavar="[READ=]N", help="the number of files in the full input")
    add("-o", "--out", metavar="FILE", help="the scenario to write [default: the script's name, with .toml]")
    add("--force", action="store_true", help="replace the scenario if it exists")
    add("--skip", action="append", default=[], metavar="STEP", help="do not run this step, such as your own writer")
    add("--real-sinks", action="store_true", help="let Beam's sinks write to their real outputs")
    add("--speed", type=float, metavar="N", help="this computer's speed in N1 vCPUs [default: estimated]")
    add("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    add("script", metavar="SCRIPT", help="the pipeline's script; what follows it is passed to it")
    add("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _by_read(option: str, values: list[str]) -> str | dict[str, str]:
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    named = {read: value for read, _, value in (each.rpartition("=") for each in values)}
    if "" in named or len(named) < len(values):
        raise DfsimError(f"give {option} once for the whole input, or once for each read, as in {option} Read=1000")
    return named


def _script(name: str, is_module: bool, arguments: list[str]) -> Callable[[], object]:
    """What `python SCRIPT` or `python -m MODULE` does."""
    sys.argv = [name, *arguments]
    if is_module:
        try:
            found = importlib.util.find_spec(name)
        except ModuleNotFoundError, ValueError:
            found = None
        if found is None:
            raise DfsimError(f"there is no module named {name}")
        return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)
    if not Path(name).is_file():
        raise DfsimError(f"there is no script at {name}; for a module, use -m {name}")
    sys.path[0] = str(Path(name).resolve().parent)
    return lambda: runpy.run_path(name, run_name="__main__")


def main() -> int:
    if sys.argv[1:2] != ["profile"]:
        return subprocess.call([binary(), *sys.argv[1:]])
    options = _parser().parse_args(sys.argv[2:])
    for variable in NATIVE_THREADS:
        os.environ.setdefault(variable, "1")
    usual = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest, **more: (
        f"warning: {message}\n" if category is DfsimWarning else usual(message, category, *rest, **more)
    )
    stem = options.script.rpartition(".")[2] if options.module else Path(options.script).stem
    try:
        check_environment()
        from dfsim._profiler import forbid_runners

        forbid_runners()
        out = profile(
            _script(options.script, options.module, options.arguments),
            size=_by_read("--size", options.size),
            files=_by_read("--files", options.files),  # type: ignore[arg-type]  # the binary reads the counts
            out=options.out or f"{stem}.toml",
            skip=options.skip,
            real_sinks=options.real_sinks,
            speed=options.speed,
            force=options.force,
        )
    except DfsimError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    print(f"Wrote {out}. Check its guesses, then try: dfsim plan {shlex.quote(str(out))}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
