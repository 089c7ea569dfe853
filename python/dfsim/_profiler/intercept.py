"""Takes a pipeline from the code that builds it, so that no runner of that code's choosing ever gets it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NoReturn
from unittest.mock import patch

from apache_beam import Pipeline
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineRunner

from dfsim._binary import DfsimError


class _Taken(BaseException):
    """Unwinds the script. What follows its run would act on outputs that were never written."""


def with_first_pipeline(source: Pipeline | Callable[[], object], use: Callable[[Pipeline], str]) -> str:
    """Calls `use` in place of the first run that `source` starts, while the script's files and clients are open."""
    outcome: list[str | BaseException] = []
    taken = False

    def take(pipeline: Pipeline, *_: Any, **__: Any) -> NoReturn:
        nonlocal taken
        if not taken:
            taken = True
            try:
                outcome.append(use(pipeline))
            except BaseException as error:  # kept out of the script's handlers, which might retry or hide it
                outcome.append(error)
        raise _Taken

    with _no_runners(take):
        try:
            take(source) if isinstance(source, Pipeline) else source()
        except _Taken:
            pass
        except SystemExit as stop:
            if stop.code and not outcome:
                raise
    if not outcome:
        raise DfsimError("no pipeline was run; it must call `run()` or use `with beam.Pipeline() as p`")
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def forbid_runners() -> None:
    """For the rest of the process: a script may leave threads or exit handlers behind that would start a job."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise DfsimError("no pipeline may run after profiling has ended")

    _no_runners(refuse)


def _no_runners(take: Callable[..., NoReturn]) -> ExitStack:
    """Sends every way of starting a job to `take`, for runners that are imported later too."""
    patches = ExitStack()
    build = Pipeline.__init__

    def build_locally(pipeline: Pipeline, runner: object = None, *args: Any, **kwargs: Any) -> None:
        # With Dataflow's runner, even building a pipeline looks for credentials and buckets.
        build(pipeline, FnApiRunner(), *args, **kwargs)

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise DfsimError("the script hands a finished graph to a runner; profiling needs it to call `Pipeline.run`")

    def disarm(runner: type) -> None:
        patches.enter_context(patch.object(runner, "run_pipeline", lambda _, pipeline, *a, **k: take(pipeline)))
        patches.enter_context(patch.object(runner, "run_portable_pipeline", refuse))

    patches.enter_context(patch.object(Pipeline, "__init__", build_locally))
    patches.enter_context(patch.object(Pipeline, "run", take))
    for runner in set(_family(PipelineRunner)):
        disarm(runner)
    patches.enter_context(patch.object(PipelineRunner, "__init_subclass__", classmethod(disarm)))
    return patches


def _family(base: Any) -> Iterator[type]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)
