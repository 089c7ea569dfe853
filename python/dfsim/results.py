"""The commands' JSON, for type checkers and editors. At run time each is a dictionary, and may have further keys."""

from typing import Any, Literal, NotRequired, TypedDict


class Failure(TypedDict):
    cause: str
    step: str | None
    message: str


class Worker(TypedDict):
    machine_type: str
    vcpus: int
    memory_bytes: float
    gpus: int
    processes: int
    threads: int


class Memory(TypedDict):
    peak_bytes: float
    needed_bytes: float
    limit_bytes: float
    parts: list[dict[str, Any]]


class Verdict(TypedDict):
    goal: str
    met: bool
    message: str


class Run(TypedDict):
    warnings: NotRequired[list[str]]
    outcome: Literal["succeeded", "failed", "keeps_up", "falls_behind", "stalled"]
    failure: Failure | None
    duration_s: float
    throughput_per_s: float
    cpu_utilization: float
    worker: Worker
    workers_peak: int
    vcpus_peak: int
    memory: Memory
    gpu: dict[str, Any] | None
    usage: dict[str, float]
    cost_usd: dict[str, float]
    cost_per_month_usd: float | None
    stages: list[dict[str, Any]]
    steps: list[dict[str, Any]]
    services: dict[str, dict[str, float]]
    latency_s: NotRequired[dict[str, float]]
    cost_per_hour_usd: NotRequired[float]
    backlog_peak_s: NotRequired[float]
    spread: NotRequired[dict[str, Any]]


class Answer(TypedDict):
    warnings: list[str]


class Point(TypedDict):
    set: dict[str, Any]
    result: NotRequired[Run]
    error: NotRequired[str]


class Sweep(Answer):
    points: list[Point]


class Change(TypedDict):
    """A pool of a plan, or a fix of a finding."""

    set: dict[str, Any]
    flags: list[str]
    terraform: str | None
    misses: list[Verdict]
    result: Run


class Finding(TypedDict):
    kind: str
    step: str | None
    evidence: str
    fixes: list[Change]
    no_help: list[Change]


class Explanation(Answer):
    result: Run
    misses: list[Verdict]
    findings: list[Finding]


class Plan(Answer):
    best: Change | None
    current: Change
    frontier: list[Change]
    runners_up: list[Change]
    bolder: list[Change]


class Limit(Answer):
    path: str
    holds_now: bool
    set: dict[str, Any] | None
    factor: float | None
    breaks: str | None


class Case(TypedDict):
    name: str
    misses: list[Verdict]
    result: Run


class Comparison(Answer):
    cases: list[Case]
    fastest: dict[str, Any] | None
    cheapest: dict[str, Any] | None


class Check(TypedDict):
    name: str
    passed: bool
    verdicts: list[Verdict]
    result: Run


class Checks(Answer):
    passed: bool
    checks: list[Check]


class Sensitivity(Answer):
    base: dict[str, Any]
    inputs: list[dict[str, Any]]


class Calibration(Answer):
    set: dict[str, Any]
    matches: bool
    values: list[dict[str, Any]]
    residuals: list[dict[str, Any]]


class Fleet(Answer):
    jobs: list[Case]
    vcpus_peak: int
    quota_to_ask: int
    cost_per_month_usd: float


class Month(TypedDict):
    month: int
    scale: float
    misses: list[Verdict]
    result: Run


class Forecast(Answer):
    months: list[Month]
    total_usd: float | None
    first_miss: int | None
    carry: Change | None
