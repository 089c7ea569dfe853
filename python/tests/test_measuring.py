"""Steps whose costs are known by construction. Bounds on waiting are loose, since a test machine may be busy."""

import functools
import hashlib
import subprocess
import sys
import time
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.transforms.userstate import CombiningValueStateSpec
from apache_beam.utils.shared import Shared
from pytest import approx

import dfsim

MB = 1_000_000


def burn(seconds):
    """Spends exactly this much CPU time, under the lock."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def numbers(pipeline, count):
    return pipeline | "In" >> beam.Create(range(count))


def test_fused_steps_each_get_their_own_time(profiled):
    def spread(number):
        for _ in range(4):
            burn(0.0005)
            yield number

    scenario = profiled(
        lambda p: (
            numbers(p, 100)
            | "Spread" >> beam.FlatMap(spread)
            | "Keep" >> beam.Filter(lambda number: burn(0.0003) or number % 4 == 0)
            | "Call" >> beam.Map(lambda _: time.sleep(0.005) or bytes(1000))
        )
    )
    assert (scenario["Spread:cpu"], scenario["Keep:cpu"]) == approx((0.002, 0.0003), rel=0.15)
    assert (scenario["Spread:fanout"], scenario["Keep:fanout"]) == (4, 0.25)
    assert scenario["Call:wait"] == approx(0.005, rel=0.3)
    assert scenario["Call:cpu"] < 0.0005
    assert scenario["Call:element_size"] == approx(1000, abs=5)


def test_the_profilers_own_time_is_left_out(profiled):
    # Counting keys and encoding these values costs the profiler many times what the step takes.
    row = ("key", [str(number) for number in range(2000)])
    scenario = profiled(lambda p: numbers(p, 3000) | "Pass" >> beam.Map(lambda _: row) | "End" >> beam.Map(len))
    assert scenario["End:cpu"] < 3e-6


def test_the_spread_of_a_cost(profiled):
    # Half at 0.2 ms and half at 1.8 ms: a mean of 1 ms, and a standard deviation of 0.8 ms.
    scenario = profiled(lambda p: numbers(p, 200) | "Vary" >> beam.Map(lambda n: burn(0.0018 if n % 2 else 0.0002)))
    assert scenario["Vary:cpu.cv"] == approx(0.8, abs=0.1)


def test_the_share_under_the_lock(profiled):
    def native(number):
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 100_000)
        return number

    scenario = profiled(
        lambda p: numbers(p, 40) | "Native" >> beam.Map(native) | "Pure" >> beam.Map(lambda _: burn(0.01))
    )
    assert "gil" in scenario.text
    assert scenario["Native:gil"] < 0.4
    assert (scenario["Pure:gil"] or 1) > 0.95


def test_a_subprocess_is_cpu_without_the_lock(profiled):
    child = [sys.executable, "-S", "-c", "import time\nwhile time.process_time() < 0.05: pass"]
    scenario = profiled(lambda p: numbers(p, 6) | "Tool" >> beam.Map(lambda _: subprocess.call(child)))
    assert scenario["Tool:cpu"] == approx(0.055, rel=0.3)
    assert 0 < scenario["Tool:gil"] + 1e-9 < 0.3


class Model:
    def __init__(self):
        time.sleep(0.3)
        self.weights = b"w" * (40 * MB)


@functools.cache
def global_model(_):
    return Model()


class Scorer(beam.DoFn):
    def __init__(self, when, where):
        self.when, self.where, self.shared, self.model = when, where, Shared(), None

    def load(self, now):
        if now == self.when and not self.model:
            load = {"own": Model, "shared": lambda: self.shared.acquire(Model), "global": lambda: global_model(now)}
            self.model = load[self.where]()

    def setup(self):
        self.load("setup")

    def start_bundle(self):
        self.load("start_bundle")

    def process(self, number):
        self.load("process")
        yield number


@pytest.mark.parametrize("when", ["setup", "start_bundle", "process"])
@pytest.mark.parametrize("where", ["own", "shared", "global"])
def test_a_model_is_found_wherever_it_is_loaded(profiled, when, where):
    scenario = profiled(lambda p: numbers(p, 50) | "Score" >> beam.ParDo(Scorer(when, where)))
    scope, other = ("per_instance", "per_process") if where == "own" else ("per_process", "per_instance")
    assert scenario[f"Score:memory.{scope}"] == approx(40 * MB, rel=0.1)
    assert scenario[f"Score:memory.{other}"] == 0
    assert 0.2 < scenario[f"Score:setup.{scope}"] < 1.5
    assert scenario["Score:wait"] == scenario["Score:bundle_time"] == 0


class Handler(ModelHandler):
    def load_model(self):
        return Model()

    def run_inference(self, batch, model, inference_args=None):
        burn(0.0005 * len(batch))
        return batch


def test_run_inference(profiled):
    scenario = profiled(lambda p: numbers(p, 400) | "Infer" >> RunInference(Handler()))
    assert scenario["Infer:memory.per_process"] == approx(40 * MB, rel=0.15)
    assert scenario["Infer:cpu"] == approx(0.0005, rel=0.3)
    assert not [path for path in scenario["guessed"] if path.startswith("step.Infer")]


class Flusher(beam.DoFn):
    def start_bundle(self):
        self.held = []

    def process(self, number):
        self.held.append(number)

    def finish_bundle(self):
        burn(0.05 + 0.001 * len(self.held))


def test_finishing_a_bundle_has_a_fixed_part_and_one_per_element(profiled):
    scenario = profiled(lambda p: numbers(p, 200) | "Flush" >> beam.ParDo(Flusher()))
    assert (scenario["Flush:bundle_time"], scenario["Flush:cpu"]) == approx((0.05, 0.001), rel=0.15)


class Doubler(beam.DoFn):
    def process_batch(self, batch: np.ndarray) -> Iterator[np.ndarray]:
        burn(0.0002 * len(batch))
        yield np.repeat(batch, 2)

    def infer_output_type(self, input_type):
        return input_type


def test_a_batched_dofn(profiled):
    scenario = profiled(
        lambda p: numbers(p, 500) | beam.Map(np.int64).with_output_types(np.int64) | "Double" >> beam.ParDo(Doubler())
    )
    assert (scenario["Double:cpu"], scenario["Double:fanout"]) == approx((0.0002, 2), rel=0.15)


def test_side_inputs_keep_their_views_and_their_size(profiled):
    def build(pipeline):
        views = {"list": beam.pvalue.AsList, "dict": beam.pvalue.AsDict, "iterable": beam.pvalue.AsIter}
        views |= {"multimap": beam.pvalue.AsMultiMap, "singleton": beam.pvalue.AsSingleton}
        sides = [view(pipeline | name >> beam.Create([("a", 1)])) for name, view in views.items()]
        return numbers(pipeline, 50) | "Use" >> beam.Map(lambda number, *_: number, *sides)

    scenario = profiled(build, size="10x")
    assert len(scenario["Use:side_inputs"]) == 5
    assert all(side["from"] == side["view"] for side in scenario["Use:side_inputs"])
    assert (scenario["In:elements"], scenario["list:elements"]) == (500, 1)


def test_a_side_input_takes_its_real_memory_in_each_thread(profiled):
    def row(number):
        return {f"field {field}": number * 1000 + field for field in range(20)}

    def build(pipeline):
        rows = pipeline | "Table" >> beam.Create(range(10_000)) | beam.Map(row)
        return numbers(pipeline, 50) | "Use" >> beam.Map(lambda _, rows: time.sleep(0.001), beam.pvalue.AsList(rows))

    profiled(build, size="1e6")

    def peak(threads):
        options = {"machine_type": "n1-standard-1", "num_workers": 1, "autoscaling_algorithm": "NONE"}
        options |= {"number_of_worker_harness_threads": threads, "step.In.initial_splits": 100}
        return dfsim.run("job.toml", set=options)["memory"]["peak_bytes"]

    one = row(1)
    decoded = sys.getsizeof(one) + sum(sys.getsizeof(key) + sys.getsizeof(value) for key, value in one.items())
    assert (peak(5) - peak(1)) / 4 == approx(10_000 * decoded, rel=0.25)


def skewed(number):
    return ("hot" if number % 10 < 3 else f"key {number % 500}"), 1


class Counter(beam.DoFn):
    SEEN = CombiningValueStateSpec("seen", sum)

    def process(self, pair, seen=beam.DoFn.StateParam(SEEN)):  # noqa: B008
        seen.add(1)
        yield seen.read()


@pytest.mark.parametrize(
    "grouping",
    [beam.GroupByKey, lambda: beam.CombinePerKey(sum), lambda: beam.ParDo(Counter()), lambda: beam.GroupIntoBatches(7)],
)
def test_keys_and_the_heaviest(profiled, grouping):
    scenario = profiled(lambda p: numbers(p, 5000) | beam.Map(skewed) | "Group" >> grouping(), size="1000x")
    # 7 in 10 of 500 keys, each seen ten times, and the hot one.
    assert scenario["Group:keys"] == {"count": 351, "hot": [0.3]}
    assert "step.Group.keys.count" in scenario["guessed"]


def test_work_on_a_groups_values_is_per_value(profiled):
    scenario = profiled(
        lambda p: (
            numbers(p, 1000)
            | beam.Map(lambda n: (0 if n % 2 else n % 80, n))
            | "Group" >> beam.GroupByKey()
            | "Use" >> beam.MapTuple(lambda key, values: burn(0.002 + 0.0002 * len(values)))
        )
    )
    assert (scenario["Group:cpu"], scenario["Use:cpu"]) == approx((0.0002, 0.002), rel=0.2)
    assert scenario["Group:emits"] == "keys"
    assert scenario["Use:setup"] == 0


def test_work_on_each_key_stays_with_the_keys(profiled):
    scenario = profiled(
        lambda p: (
            numbers(p, 2000)
            | beam.Map(lambda n: (int(n**0.5), n))
            | "Group" >> beam.GroupByKey()
            | "Use" >> beam.MapTuple(lambda key, _: burn(0.001 * (1 + key * 7 % 5)))
        )
    )
    assert scenario["Use:cpu"] == approx(0.003, rel=0.1)
    assert scenario["Group:cpu"] == 0


def test_two_hundred_fused_steps(profiled):
    scenario = profiled(
        lambda p: functools.reduce(lambda c, n: c | f"S{n}" >> beam.Map(abs), range(200), numbers(p, 40))
    )
    assert scenario["S199:fanout"] == 1


def test_a_join_that_is_taken_apart(profiled):
    def build(pipeline):
        left = numbers(pipeline, 600) | beam.Map(skewed)
        right = pipeline | "Names" >> beam.Create([("hot", "a name")])
        return (left, right) | "Join" >> beam.CoGroupByKey() | "Rows" >> beam.FlatMapTuple(lambda _, both: both[0])

    scenario = profiled(build, size={"In": "10x"})
    assert scenario["Join:emits"] == "values"
    assert scenario["Rows:fanout"] == approx(6000 / 6001, abs=1e-4)
    assert "step.Names.elements" in scenario["guessed"]


def test_each_output_of_a_step_gets_its_share(profiled):
    def build(pipeline):
        few, many = numbers(pipeline, 100) | "Part" >> beam.Partition(lambda number, _: int(number >= 10), 2)
        few | "Few" >> beam.Map(str)
        many | "Many" >> beam.Map(str)

    scenario = profiled(build)
    assert (scenario["Part[0]:fanout"], scenario["Part[1]:fanout"]) == (0.1, 0.9)


def test_a_step_that_no_element_reached_is_a_guess(profiled):
    with pytest.warns(match="Rare"):
        scenario = profiled(lambda p: numbers(p, 50) | beam.Filter(lambda n: n < 0) | "Rare" >> beam.Map(str))
    assert "step.Rare.cpu" in scenario["guessed"]


def test_a_rate_makes_a_streaming_job(profiled):
    scenario = profiled(lambda p: numbers(p, 50) | beam.Map(str), size="200/s")
    assert (scenario["job.mode"], scenario["In:rate"]) == ("streaming", "200/s")


def test_the_computers_speed_is_in_doubt(profiled):
    scenario = profiled(lambda p: numbers(p, 50) | beam.Map(str))
    low, high = scenario["uncertain"]["job.measured_speed"]
    assert low < scenario["job.measured_speed"] < high
    assert "job.measured_speed" in scenario["guessed"]


def test_a_join_follows_its_large_side_when_reads_are_sized_apart(profiled, capsys):
    def build(pipeline):
        orders = pipeline | "Orders" >> beam.Create([(order % 200 + order % 7, order) for order in range(1000)])
        users = pipeline | "Users" >> beam.Create([(user, user) for user in range(210)])
        joined = {"orders": orders, "users": users} | "Join" >> beam.CoGroupByKey()
        joined | "Pair" >> beam.FlatMap(lambda group: [(order, group[1]["users"][0]) for order in group[1]["orders"]])

    scenario = profiled(build, size={"Orders": 1e8, "Users": 1e5})
    steps = {step["name"]: step for step in dfsim.run("job.toml", replicas=0)["steps"]}
    assert steps["Pair"]["elements_out"] == approx(1e8, rel=0.01)
    assert scenario["Join:keys.count"] >= 1e5
    assert "found: time: " in capsys.readouterr().err


def test_one_pause_is_no_wait(profiled):
    def work(element):
        if element == 500:
            time.sleep(0.05)
        return sum(range(3000))

    assert profiled(lambda pipeline: pipeline | beam.Create(range(1000)) | "Work" >> beam.Map(work))["Work:wait"] == 0


def test_a_parquet_writer_gets_its_format(profiled):
    schema = pytest.importorskip("pyarrow").schema([("number", "int64")])
    rows = beam.Create([{"number": number} for number in range(100)])
    assert (
        profiled(lambda pipeline: pipeline | rows | "Out" >> beam.io.WriteToParquet("out", schema))["Out:format"]
        == "parquet"
    )


def test_data_frames_are_refused(profiled):
    # Beam's own do not import under the pandas that Python 3.14 needs.
    class Frames(beam.PTransform):
        __module__ = "apache_beam.dataframe.transforms"

        def expand(self, rows):
            return rows | beam.Map(abs)

    with pytest.raises(dfsim.DfsimError, match="DataFrames"):
        profiled(lambda pipeline: numbers(pipeline, 10) | Frames())


def test_an_old_beam_is_refused(profiled, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.60.0")
    with pytest.raises(dfsim.DfsimError, match=r"2\.73 or later"):
        profiled(lambda pipeline: pipeline | beam.Create([1]))
