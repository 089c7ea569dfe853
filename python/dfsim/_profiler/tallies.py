"""What is counted while the pipeline runs. None of it holds an element or a key."""

import math
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dfsim._binary import Json
from dfsim._profiler.stopwatch import Meter

_NS = 1e-9
# Keys beyond these hold too little to keep a worker waiting.
_HEAVIEST_KEYS = 20
# An instance's first element did one-off work, such as loading a model, if it took this much longer than the others.
_WARM_UP_FACTOR = 10
_WARM_UP_LEAST = 5_000_000


class Flow:
    """The elements of one PCollection. Sizes are sampled ever more thinly, as encoding is costly."""

    def __init__(self, coder: Any) -> None:
        self.count = 0
        self._coder = coder.get_impl()
        self._random = random.Random(0)
        self._next = 1
        self._sized = self._bytes = 0

    def add(self, value: object) -> None:
        self.count += 1
        if self.count >= self._next:
            # An element that never leaves its stage need not be encodable.
            with suppress(Exception):
                self._bytes += (self.count - self._sized) * self._coder.estimate_size(value, True)
                self._sized = self.count
            self._next = self.count + 1 + self._random.randrange(self.count // 100 + 1)

    def report(self) -> Json:
        return {"count": self.count, "element_bytes": self._bytes / max(self._sized, 1)}


class Keys:
    """How values fall on keys. Keys are equal when their encodings are, as in a shuffle."""

    def __init__(self, key_coder: Any) -> None:
        self._encode = key_coder.get_impl().encode
        self._counts: Counter[int] = Counter()

    def add(self, pair: Any) -> None:
        self._counts[hash(self._encode(pair[0]))] += 1

    def report(self) -> Json:
        return {
            "values": self._counts.total(),
            "distinct": len(self._counts),
            "seen_once": sum(count == 1 for count in self._counts.values()),
            "heaviest": [count for _, count in self._counts.most_common(_HEAVIEST_KEYS)],
        }


@dataclass(slots=True)
class Spread:
    count: int = 0
    total: int = 0
    squares: int = 0

    def add(self, value: int) -> None:
        self.count += 1
        self.total += value
        self.squares += value * value

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)

    @property
    def variance(self) -> float:
        return (self.count * self.squares - self.total**2) / max(self.count, 1) ** 2

    @property
    def cv(self) -> float | None:
        return math.sqrt(self.variance) / self.mean if self.count > 1 and self.total > 0 else None


@dataclass(slots=True)
class Trend:
    """How a quantity grows with the number of values in a GroupByKey's group."""

    total: float = 0
    squares: float = 0
    weighted: float = 0

    def add(self, amount: float, values: int) -> None:
        self.total += amount
        self.squares += amount * amount
        self.weighted += amount * values

    def lessen(self, amount: float, by: float, values: int) -> None:
        """Corrects an amount that was added."""
        self.total -= by
        self.squares -= amount**2 - (amount - by) ** 2
        self.weighted -= by * values

    def share_per_value(self, groups: Spread) -> float | None:
        """The share that a least-squares line puts on the values, if the groups differ enough to draw one."""
        if self.total <= 0 or (groups.cv or 0) < 0.1:
            return None
        slope = (self.weighted - self.total * groups.mean) / groups.count / groups.variance
        variance = self.squares / groups.count - (self.total / groups.count) ** 2
        unexplained = max(variance - slope**2 * groups.variance, 0)
        # Groups may be far larger at full size, so a slope that chance could give must not count.
        if slope <= 3 * math.sqrt(unexplained / groups.variance / max(groups.count - 2, 1)):
            return 0
        return min(slope * groups.total / self.total, 1)


@dataclass
class Instance:
    """What one DoFn instance took to get going: to be made and set up, and for its first element."""

    setup: int = 0
    setup_bytes: int = 0
    first_cpu: int = 0
    first_wait: int = 0
    #: The number of values in the group that the first element came from.
    first_values: int = 1
    #: Memory that the first element left behind, and that it held only while it ran.
    kept_bytes: int | None = None
    working_bytes: int = 0


@dataclass
class Record:
    """Everything measured about one transform."""

    inputs: int = 0
    outputs: list[Flow] = field(default_factory=list)
    meter: Meter = field(default_factory=Meter)
    cpu: Spread = field(default_factory=Spread)
    wait: Spread = field(default_factory=Spread)
    bundles: int = 0
    finishing: Meter = field(default_factory=Meter)
    #: What even the smallest bundle takes.
    least_start: Meter = field(default_factory=Meter)
    least_finish: Meter = field(default_factory=Meter)
    #: The memory of each side input's view, and of all loads of them.
    view_bytes: dict[str, int] = field(default_factory=dict)
    view_bytes_loaded: int = 0
    instances: list[Instance] = field(default_factory=list)
    keys: Keys | None = None
    #: For a transform fused behind a GroupByKey: its name, the groups' sizes, and the trends of `totals`.
    grouping: str | None = None
    groups: Spread | None = None
    trends: tuple[Trend, Trend, Trend] = field(default_factory=lambda: (Trend(), Trend(), Trend()))

    def totals(self) -> tuple[int, int, int]:
        return self.meter.cpu, self.meter.wait, sum(flow.count for flow in self.outputs)

    def view_loaded(self, tag: str, size: int) -> None:
        self.view_bytes[tag] = max(self.view_bytes.get(tag, 0), size)
        self.view_bytes_loaded += size

    def report(self, overhead: float) -> Json:
        """`overhead` is what timing adds to each stretch."""

        def cpu(meter: Meter) -> float:
            return max(meter.cpu - overhead * meter.stretches, 0)

        # What a bundle leaves for its end, such as a last batch, is work on its elements.
        work = cpu(self.meter) + max(cpu(self.finishing) - self.bundles * self.least_finish.cpu, 0)
        wait: float = self.meter.wait + max(self.finishing.wait - self.bundles * self.least_finish.wait, 0)
        start = self.least_start.cpu + self.least_start.wait
        instances = []
        for instance in self.instances:
            warm_cpu, warm_wait = self._warm_up(instance)
            work, wait = work - warm_cpu, wait - warm_wait
            self.trends[0].lessen(instance.first_cpu, warm_cpu, instance.first_values)
            self.trends[1].lessen(instance.first_wait, warm_wait, instance.first_values)
            instances.append(
                {
                    "setup_s": max(instance.setup - start, 0) * _NS,
                    "warm_up_s": (warm_cpu + warm_wait) * _NS,
                    "setup_bytes": instance.setup_bytes,
                    "kept_bytes": instance.kept_bytes,
                    "working_bytes": instance.working_bytes,
                }
            )
        return {
            "inputs": self.inputs,
            "outputs": [flow.report() for flow in self.outputs],
            "cpu": {"total_s": max(work, 0) * _NS, "cv": self.cpu.cv},
            "wait": {"total_s": max(wait, 0) * _NS, "cv": self.wait.cv},
            "gil": self._gil(),
            "bundle_s": (start + self.least_finish.cpu + self.least_finish.wait) * _NS,
            "side_input_bytes": sum(self.view_bytes.values()),
            "instances": instances,
            "keys": self.keys and self.keys.report(),
            "behind": self.groups and {"grouping": self.grouping, **self._shares_per_value(self.groups)},
        }

    def _shares_per_value(self, groups: Spread) -> Json:
        names = ("cpu_per_value", "wait_per_value", "outputs_per_value")
        return {name: trend.share_per_value(groups) for name, trend in zip(names, self.trends, strict=True)}

    def _warm_up(self, instance: Instance) -> tuple[float, float]:
        """The CPU time and waiting of an instance's first element that later elements did not need."""
        if not self.cpu.count:
            return 0, 0
        weight = 1.0
        if self.groups:
            others = self.groups.total - sum(each.first_values for each in self.instances)
            weight = max(instance.first_values * (self.groups.count - len(self.instances)) / max(others, 1), 1)
        cpu, wait = self.cpu.mean * weight, self.wait.mean * weight
        if instance.first_cpu + instance.first_wait < _WARM_UP_FACTOR * (cpu + wait) + _WARM_UP_LEAST:
            return 0, 0
        return max(instance.first_cpu - cpu, 0), max(instance.first_wait - wait, 0)

    def _gil(self) -> float | None:
        meter = self.meter
        own = 1 - meter.subprocess_cpu / meter.cpu if meter.cpu > 0 else 1
        if meter.watched > 1_000_000:
            return max(own * (1 - meter.unlocked / meter.watched), 0)
        return own if meter.subprocess_cpu else None
