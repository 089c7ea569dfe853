"""Keeps a profiled pipeline from writing to its real outputs, by cutting its sinks out of the graph."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apache_beam import ParDo
from apache_beam.io.filebasedsink import FileBasedSink
from apache_beam.pipeline import AppliedPTransform
from apache_beam.runners.worker.operations import Operation
from apache_beam.transforms.external import ExternalTransform

from dfsim._binary import DfsimError

STAND_IN_URN = "dfsim:transform:stand_in:v1"

# Beam has no base class for sinks, but names them for what they do, as in WriteToBigQuery or SpannerInsert.
_WRITES = re.compile(r"Write|Insert|Update|Delete|Replace|Mutate|Upload|Import|CreateCatalog|BatchFileLoads|StreamTo")
# These only encode records, and hand them to an inner `Write`. That is the part to cut.
_ENCODERS = re.compile(r"WriteTo(Text|Avro|Parquet|ParquetBatched|TFRecord)")


def walk(step: AppliedPTransform) -> Iterator[AppliedPTransform]:
    for part in step.parts:
        yield part
        yield from walk(part)


def steps_to_cut(root: AppliedPTransform, skip: Sequence[str], real_sinks: bool) -> dict[str, Any]:
    """The outermost steps that must not run, by label, each with its file sink if that can safely write elsewhere."""
    labels = [step.full_label for step in walk(root)]
    for label in skip:
        if label not in labels:
            near = difflib.get_close_matches(label, labels, n=1)
            raise DfsimError(f"there is no step {label!r} to skip" + (f"; did you mean {near[0]!r}?" if near else ""))

    def outermost(step: AppliedPTransform) -> Iterator[tuple[str, Any]]:
        for part in step.parts:
            if part.full_label in skip:
                yield part.full_label, None
            elif not real_sinks and _is_sink(part.transform):
                sink = getattr(part.transform, "sink", None)
                # A user's subclass might ignore the path that it is given.
                yield part.full_label, sink if isinstance(sink, FileBasedSink) and _is_beams(type(sink)) else None
            else:
                yield from outermost(part)

    return dict(outermost(root))


def _is_beams(kind: type) -> bool:
    return kind.__module__.startswith("apache_beam.") and not kind.__module__.startswith("apache_beam.examples.")


def _is_sink(transform: object) -> bool:
    if isinstance(transform, ExternalTransform) and "write" in str(getattr(transform, "_urn", "")).lower():
        return True
    actor = transform.fn if isinstance(transform, ParDo) else transform
    names = [kind.__name__ for kind in type(actor).__mro__ if _is_beams(kind)]
    return any(map(_WRITES.search, names)) and not any(map(_ENCODERS.fullmatch, names))


def cut(graph: Any, label: str, environment: str) -> None:
    """Turns a step into one leaf that takes its inputs, and gives nothing to whatever read from it."""
    transforms = graph.components.transforms

    def inside(step: Any) -> Iterator[str]:
        for part in step.subtransforms:
            yield part
            yield from inside(transforms[part])

    step = next(step for step in transforms.values() if step.unique_name == label)
    parts = list(inside(step))
    made = {*step.outputs.values(), *(output for part in parts for output in transforms[part].outputs.values())}
    for part in parts:
        del transforms[part]
    main = {tag: name for tag, name in step.inputs.items() if not tag.startswith(("python_side_input", "side"))}
    # A sink may offer outputs that it does not declare, as BigQuery's does with its failed rows.
    read = {name for other in transforms.values() if other is not step for name in other.inputs.values()}
    outputs = made & {*read, *step.outputs.values()} - {*step.inputs.values()}
    for field in ("subtransforms", "spec", "inputs", "outputs"):
        step.ClearField(field)
    step.spec.urn = STAND_IN_URN
    step.environment_id = environment
    step.inputs.update(main)
    step.outputs.update({name: name for name in outputs})


class StandIn(Operation):
    """Runs in place of a step that was cut. A file sink encodes to a scratch file, so that its cost is measured."""

    def __init__(self, name: Any, factory: Any, sink: FileBasedSink | None, scratch: Path) -> None:
        super().__init__(name, None, factory.counter_factory, factory.state_sampler)
        self.sink, self.scratch = sink, scratch
        self.file = None

    def start(self) -> None:
        if self.sink:
            self.file = self.sink.open(str(self.scratch))

    def process(self, element: Any) -> None:
        if self.sink:
            self.sink.write_record(self.file, element.value)

    def finish(self) -> None:
        if self.sink:
            self.sink.close(self.file)
