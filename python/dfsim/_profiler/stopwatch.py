"""Divides a bundle's time among the fused steps that call each other on its thread. Times are in nanoseconds."""

import ctypes
import os
import resource
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter_ns, thread_time_ns

# A thread cannot sleep and wake this fast, so a shorter stretch is all CPU and needs no system call.
_BRIEF = 10_000
# Only a stretch this long, or one that slept, is checked for work that it handed to other threads.
_LONG = 200_000
# The lock is watched for this long at a time, and for about one part in `_WATCH_EVERY` of each step's CPU time.
_WATCH = 4_000_000
_WATCH_EVERY = 6
# The most that the watcher delays a thread that comes back for the lock: two naps and a wake-up.
_WATCH_DELAY = 200_000


@dataclass(slots=True)
class Meter:
    """The time that one step spent in its own code."""

    cpu: int = 0
    wait: int = 0
    stretches: int = 0
    subprocess_cpu: int = 0
    #: The CPU time during which the lock was watched, and the part of it that ran without the lock.
    watched: int = 0
    unlocked: int = 0


class Stopwatch:
    """Charges one meter at a time. Time between `stop` and `start` is the profiler's, and is charged to none."""

    def __init__(self) -> None:
        self.meter: Meter | None = None
        self._started = self._watch_until = self._idle = 0

    def __enter__(self) -> Stopwatch:
        """Binds the stopwatch to the calling thread, for one bundle."""
        self._schedstat = None
        with suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._watcher = _LockWatcher(self)
        self._watcher.start()
        self._watch_until = 0
        self.resume(Meter())
        return self

    def __exit__(self, *_: object) -> None:
        self.meter = None
        self._watcher.close()
        if self._schedstat is not None:
            os.close(self._schedstat)

    def start(self, meter: Meter) -> None:
        if meter.cpu > _WATCH_EVERY * meter.watched + _WATCH and not self._watch_until:
            self._watch_until = perf_counter_ns() + _WATCH
            self._watcher.watching.set()
        self.meter = meter
        self._started = perf_counter_ns()

    def stop(self) -> Meter:
        """Charges the running meter, and returns it."""
        now = perf_counter_ns()
        # None is running where a step has caught an error from the steps after it.
        meter, self.meter = self.meter or Meter(), None
        cpu = elapsed = now - self._started
        if elapsed > _BRIEF:
            idle = perf_counter_ns() - thread_time_ns()
            off_cpu = min(max(idle - self._idle, 0), elapsed)
            cpu -= off_cpu
            self._idle = idle
            if off_cpu > _BRIEF // 2 or elapsed > _LONG:
                self._charge_elsewhere(meter, off_cpu)
        meter.cpu += cpu
        meter.stretches += 1
        if self._watch_until:
            meter.watched += cpu
            if now > self._watch_until:
                self._watch_until = 0
                self._watcher.watching.clear()
        return meter

    def resume(self, meter: Meter) -> None:
        """`start`, after work of the profiler's own that may have slept."""
        self._elsewhere = self._read_elsewhere()
        self._idle = perf_counter_ns() - thread_time_ns()
        self.start(meter)

    def _charge_elsewhere(self, meter: Meter, off_cpu: int) -> None:
        """Time off the CPU is waiting, unless others worked for the step meanwhile or the computer was busy."""
        before, self._elsewhere = self._elsewhere, self._read_elsewhere()
        threads, children, queued, delay = (new - old for new, old in zip(self._elsewhere, before, strict=True))
        meter.cpu += threads + children
        meter.subprocess_cpu += children
        meter.wait += max(off_cpu - max(threads, 0) - children - queued - delay, 0)
        self._idle = perf_counter_ns() - thread_time_ns()

    def _read_elsewhere(self) -> tuple[int, int, int, int]:
        queued = 0 if self._schedstat is None else int(os.pread(self._schedstat, 64, 0).split()[1])
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        threads = time.process_time_ns() - thread_time_ns() - self._watcher.cpu
        return threads, int((children.ru_utime + children.ru_stime) * 1e9), queued, self._watcher.delay


class _LockWatcher(threading.Thread):
    """Takes the interpreter lock whenever it is free, and keeps it for as long as the bundle's thread keeps running.

    Whatever CPU time that thread gains meanwhile, it gains without the lock. A release too brief for this thread to
    catch counts as held: no other thread of a real worker could have used it either.
    """

    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__(name="dfsim-lock-watcher", daemon=True)
        self.watching = threading.Event()
        self.cpu = self.delay = 0
        self._stopwatch = stopwatch
        self._closed = False
        self._bundle_cpu = _cpu_clock_of_this_thread()

    def run(self) -> None:
        nap_with_lock = ctypes.PyDLL(None).usleep
        while self.watching.wait() and not self._closed:
            first = last = self._bundle_cpu()
            while nap_with_lock(1) is not None and (now := self._bundle_cpu()) > last:
                last = now
            if (meter := self._stopwatch.meter) and self.watching.is_set():
                meter.unlocked += last - first
            if last - first > _BRIEF:
                self.delay += _WATCH_DELAY
            self.cpu = thread_time_ns()
            time.sleep(1e-6)

    def close(self) -> None:
        self._closed = True
        self.watching.set()
        self.join()


def _cpu_clock_of_this_thread() -> Callable[[], int]:
    """A clock that another thread can read. macOS has none for a thread, so there it is all threads but the reader."""
    if hasattr(time, "pthread_getcpuclockid"):
        clock = time.pthread_getcpuclockid(threading.get_ident())
        return lambda: time.clock_gettime_ns(clock)
    return lambda: (time.process_time_ns() - thread_time_ns()) // _BRIEF * _BRIEF
