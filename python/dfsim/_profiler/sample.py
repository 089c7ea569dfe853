"""One instrumented run of a pipeline, in this process and on one thread at a time."""

import copy
import gc
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import apache_beam as beam
from apache_beam.io.filebasedsource import FileBasedSource
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_context import scoped_pipeline_options
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.common import NameContext
from apache_beam.runners.pipeline_utils import group_by_key_input_visitor
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker import bundle_processor as harness
from apache_beam.runners.worker.operations import Operation
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms.environments import EmbeddedPythonEnvironment
from apache_beam.utils import shared
from apache_beam.utils.counters import CounterFactory

from dfsim._binary import DfsimError, Json
from dfsim._profiler import computer, sinks
from dfsim._profiler.probes import GroupProbe, Probe, Stage, StepProbe, timing_overhead
from dfsim._profiler.stopwatch import Stopwatch
from dfsim._profiler.tallies import Flow, Keys, Record

_UNBOUNDED = beam_runner_api_pb2.IsBounded.UNBOUNDED
_FRAMES_PER_PROBE = 8
_VIEWS = {
    beam.pvalue.AsSingleton: "singleton",
    beam.pvalue.AsList: "list",
    beam.pvalue.AsDict: "dict",
    beam.pvalue.AsIter: "iterable",
    beam.pvalue.AsMultiMap: "multimap",
}
# The options that size a job. Others may hold paths and secrets, and stay here.
_OPTIONS = (
    "machine_type num_workers max_num_workers autoscaling_algorithm number_of_worker_harness_threads disk_size_gb "
    "disk_type flexrs_goal max_cache_memory_usage_mb experiments dataflow_service_options"
)


class Sample:
    """A pipeline that has been made safe to run here. `graph` is the whole pipeline, with its real sinks."""

    def __init__(self, pipeline: beam.Pipeline, scratch: Path, skip: Sequence[str], real_sinks: bool) -> None:
        self._options, self._scratch = pipeline.options, scratch
        with scoped_pipeline_options(self._options):
            strict = not self._options.get_all_options().get("allow_non_deterministic_key_coders")
            pipeline.visit(group_by_key_input_visitor(strict))
            self.graph = pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())
        root = pipeline.transforms_stack[0]
        self._steps = list(sinks.walk(root))
        if frames := [
            step for step in self._steps if type(step.transform).__module__.startswith("apache_beam.dataframe")
        ]:
            raise DfsimError(
                f"{frames[0].full_label!r} uses Beam's DataFrames, whose elements are whole partitions, so a sample "
                "says nothing of their cost at full size; import a finished job in its place, and calibrate that"
            )
        self._cut = sinks.steps_to_cut(root, skip, real_sinks)
        self._safe = self._safe_graph()
        self._groupings = {
            step.unique_name
            for step in self._safe.components.transforms.values()
            if step.spec.urn == common_urns.primitives.GROUP_BY_KEY.urn and "ReshufflePerKey/" not in step.unique_name
        }
        self._stopwatch = Stopwatch()
        self._stages: defaultdict[object, Stage] = defaultdict(lambda: Stage(self._stopwatch))
        self._records: defaultdict[str, Record] = defaultdict(Record)
        self._by_id: dict[str, Record] = {}
        #: By PCollection, with the transform at which it is counted.
        self._flows: dict[str, tuple[str, Flow]] = {}

    def _safe_graph(self) -> Any:
        graph = copy.deepcopy(self.graph)
        environments = graph.components.environments
        local = [name for name, each in environments.items() if each.urn == python_urns.EMBEDDED_PYTHON]
        for label in self._cut:
            sinks.cut(graph, label, local[0])
        for step in graph.components.transforms.values():
            # Combines that the runner packs into one could not be told apart.
            step.annotations.pop(python_urns.APPLY_COMBINER_PACKING, None)
            if step.subtransforms:
                continue
            outputs = (graph.components.pcollections[name] for name in step.outputs.values())
            if any(output.is_bounded == _UNBOUNDED for output in outputs) and _starts_stream(step, graph):
                raise DfsimError(
                    f"{step.unique_name!r} reads a stream, which has no end, and reading it could consume real "
                    "messages; read the sample from a file or `beam.Create`, and give its rate as the size (5000/s)"
                )
            if step.environment_id and step.environment_id not in local:
                raise DfsimError(
                    f"{step.unique_name!r} runs in another SDK, which cannot be measured here; "
                    "give the pipeline its sample in Python, or skip the step"
                )
        return graph

    def measure(self) -> Json:
        """Runs the pipeline. The result holds counts, sizes, times and labels, and no element or key."""
        # A model left from an earlier run in this process would be freed as the next is loaded, and so hide it.
        shared._shared_map._keepalive = (None, None)
        gc.collect()
        process_bytes, reference = computer.resident_bytes(), computer.reference_seconds()
        counters = CounterFactory()
        overhead = timing_overhead(Operation(NameContext("idle"), None, counters, StateSampler("idle", counters)))
        with scoped_pipeline_options(self._options), patch.object(RuntimeValueProvider, "runtime_options", {}):
            self._run()
            stored = [{"transform": step.full_label, **size} for step in self._steps if (size := _stored(step))]
        options = self._options.get_all_options(drop_default=True)
        # Beam adds this one for the local runner.
        options["experiments"] = [each for each in options.get("experiments") or () if each != "beam_fn_api"]
        unmeasured = {label for label, sink in self._cut.items() if sink is None}
        return {
            "beam": beam.__version__,
            "reference_s": min(reference, computer.reference_seconds()),
            "process_bytes": process_bytes,
            "options": {name: options[name] for name in _OPTIONS.split() if options.get(name) is not None},
            "transforms": [
                {"name": name, **record.report(overhead)}
                for name, record in self._records.items()
                if name not in unmeasured
            ],
            "collections": [
                {"transform": step.unique_name, "tag": tag, **self._flows[name][1].report()}
                for step in self.graph.components.transforms.values()
                for tag, name in step.outputs.items()
                if not step.subtransforms and name in self._flows
            ],
            "side_inputs": [
                {"transform": step.full_label, "from": _maker(side.pvalue), "tag": str(side.pvalue.tag), "view": view}
                for step in self._steps
                for side in step.side_inputs
                for kind, view in _VIEWS.items()
                if isinstance(side, kind)
            ],
            "stored": stored,
        }

    def _run(self) -> None:
        create = harness.BeamTransformFactory.create_operation
        process = harness.BundleProcessor.process_bundle
        view = harness.StateBackedSideInputMap.__getitem__

        def process_bundle(*args: Any, **kwargs: Any) -> Any:
            with self._stopwatch:
                return process(*args, **kwargs)

        def load_view(side_input: Any, window: Any) -> Any:
            if side_input._cache:
                return view(side_input, window)
            step, before = self._stopwatch.stop(), computer.resident_bytes()
            loaded = view(side_input, window)
            self._by_id[side_input._transform_id].view_loaded(side_input._tag, computer.resident_bytes() - before)
            self._stopwatch.resume(step)
            return loaded

        with (
            _deeper_stack(_FRAMES_PER_PROBE * len(self._steps)),
            patch.object(harness.BeamTransformFactory, "create_operation", lambda *args: self._probed(create, *args)),
            patch.object(harness.BundleProcessor, "process_bundle", process_bundle),
            patch.object(harness.StateBackedSideInputMap, "__getitem__", load_view),
        ):
            FnApiRunner().run_via_runner_api(self._safe, PipelineOptions([]))

    def _probed(self, create: Any, factory: Any, transform_id: str, consumers: dict[str, list[Any]]) -> Operation:
        """Makes the operation for one transform of a fused stage. Those that it feeds have been made."""
        transform, stage = factory.descriptor.transforms[transform_id], self._stages[factory]
        name, urn = transform.unique_name, transform.spec.urn
        if urn == harness.DATA_OUTPUT_URN:
            return create(factory, transform_id, consumers)
        if urn != sinks.STAND_IN_URN:
            consumers = {tag: self._counted(factory, transform_id, tag, each) for tag, each in consumers.items()}
        if urn == harness.DATA_INPUT_URN:
            grouping = name.removesuffix("/Read")
            for tag, probes in consumers.items():
                if grouping in self._groupings and not any(probe.get_input_batch_converter() for probe in probes):
                    consumers[tag] = [GroupProbe(grouping, probes, stage)]
            return create(factory, transform_id, consumers)

        def make() -> Operation:
            if urn == sinks.STAND_IN_URN:
                return sinks.StandIn(NameContext(name), factory, self._cut[name], self._scratch / f"{id(record)}")
            return create(factory, transform_id, consumers)

        record = self._by_id[transform_id] = self._records[name]
        record.outputs = [self._flows[output][1] for output in transform.outputs.values() if output in self._flows]
        stage.records.append(record)
        if keyed := _keyed_input(transform):
            record.keys = record.keys or Keys(factory.get_windowed_coder(keyed).key_coder())
        return StepProbe(make, record, stage)

    def _counted(self, factory: Any, transform_id: str, tag: str, consumers: list[Operation]) -> list[Probe]:
        """The consumers of one output, each behind a probe, of which the first counts the elements."""
        stage, collection = self._stages[factory], factory.descriptor.transforms[transform_id].outputs[tag]
        coder = factory.get_windowed_coder(collection)

        def probe(consumer: Operation) -> Probe:
            if isinstance(consumer, Probe):
                return consumer
            record, grouping = Record(), consumer.name_context.step_name.removesuffix("/Write")
            if grouping in self._groupings:
                record.keys = self._records[grouping].keys = self._records[grouping].keys or Keys(coder.key_coder())
            return Probe(consumer, record, stage)

        unread = Operation(NameContext("unread"), None, factory.counter_factory, factory.state_sampler)
        probes = [probe(consumer) for consumer in consumers or [unread]]
        counted_at, flow = self._flows.setdefault(collection, (transform_id, Flow(coder.wrapped_value_coder)))
        if counted_at == transform_id:
            probes[0].flow = flow
        return probes


@contextmanager
def _deeper_stack(frames: int) -> Iterator[None]:
    """Fused steps call each other, and the probes between them count against Python's limit."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _keyed_input(transform: Any) -> str | None:
    """The main input of a lifted combine or a stateful DoFn."""
    sides: Any = ()
    if transform.spec.urn == common_urns.primitives.PAR_DO.urn:
        payload = beam_runner_api_pb2.ParDoPayload.FromString(transform.spec.payload)
        if not (payload.state_specs or payload.timer_family_specs):
            return None
        sides = payload.side_inputs
    elif transform.spec.urn != common_urns.combine_components.COMBINE_PER_KEY_PRECOMBINE.urn:
        return None
    return next(str(name) for tag, name in transform.inputs.items() if tag not in sides)


def _starts_stream(step: Any, graph: Any) -> bool:
    inputs = (graph.components.pcollections[name] for name in step.inputs.values())
    return all(each.is_bounded != _UNBOUNDED for each in inputs)


def _maker(collection: Any) -> str:
    return str(collection.producer.full_label)


def _stored(step: Any) -> Json | None:
    """The files that a read matches, as they are stored: the user knows the full input by that measure."""
    source = step.transform.source if isinstance(step.transform, beam.io.Read) else None
    if not isinstance(source, FileBasedSource):
        return None
    (matched,) = FileSystems.match([source._pattern.get()])
    return {"files": len(matched.metadata_list), "bytes": sum(file.size_in_bytes for file in matched.metadata_list)}
