"""The order of work on the pretended card.

Work is done at once, but only counts as finished when the host has waited for it. Each stream has
a vector clock: how far every other stream is known to have come before its own next work. A use of
memory that these clocks do not put after another stream's would be a race on a real card.
"""

import contextlib
import threading
import weakref
from collections import Counter, deque

import torch

from cbknn_slam_core.mapping.worker import MapWorker


class Card:
    """Its state, which a test may read and set."""

    def __init__(self):
        self.lock = threading.RLock()
        self.default_stream = Stream(self)
        self.races = []
        self.waits = Counter()
        """By thread. Waiting for what is known to have finished is no round trip."""
        self.operations = Counter()
        """torch's, by thread."""
        self.uploaded_bytes = 0
        self.memories = weakref.WeakSet()
        self.works_left = float("inf")
        """After so many more operations and kernels, it has its `fault`."""
        self.fault = "broken"
        """Then nothing works. Or `full`: then nothing new fits, but the old can be read."""
        self._thread = threading.local()

    @property
    def held_bytes(self):
        """In tensors. The kernels' scratch memory is not counted."""
        return sum(memory.bytes for memory in self.memories)

    def current_stream(self, device=None):
        return getattr(self._thread, "stream", self.default_stream)

    @contextlib.contextmanager
    def using(self, stream):
        before, self._thread.stream = self.current_stream(), stream
        try:
            yield
        finally:
            self._thread.stream = before

    def check(self, allocates=False):
        if self.works_left <= 0 and self.fault == "broken":
            raise RuntimeError("CUDA error: unspecified launch failure\nFor debugging consider...")
        if self.works_left <= 0 and allocates:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    def queue(self, name, reads=(), writes=()):
        """Work on the current stream, which uses these `Memory`s."""
        with self.lock:
            self.check()
            self.works_left -= 1
            stream = self.current_stream()
            stream.clock[stream] += 1
            for memory in (*reads, *writes):
                earlier = memory.used if memory in writes else memory.written
                if not stream.follows(earlier):
                    self.races.append(f"{name} uses memory that another stream is still using")
                    raise AssertionError(self.races[-1])
                memory.used[stream] = stream.clock[stream]
            for memory in writes:
                memory.written = {stream: stream.clock[stream]}

    def when_finished(self, call):
        """Once the host has waited for the current stream's work so far."""
        with self.lock:
            stream = self.current_stream()
            stream.due.append((stream.clock[stream], call))


class Event:
    def __init__(self, card, clock):
        self._card, self.clock = card, clock

    def query(self):
        self._card.check()
        return all(stream.finished >= tick for stream, tick in self.clock.items())

    def synchronize(self):
        with self._card.lock:
            self._card.waits[threading.current_thread().name] += not self.query()
            for stream, tick in self.clock.items():
                stream.finished = max(stream.finished, tick)
                while stream.due and stream.due[0][0] <= tick:
                    stream.due.popleft()[1]()


class Stream:
    def __init__(self, card):
        self._card, self.cuda_stream = card, id(self)
        self.clock, self.finished, self.due = Counter(), 0, deque()

    def follows(self, ticks):
        return all(max(self.clock[other], other.finished) >= tick for other, tick in ticks.items())

    def record_event(self):
        with self._card.lock:
            self._card.check()
            return Event(self._card, self.clock.copy())

    def wait_event(self, event):
        with self._card.lock:
            self.clock |= event.clock

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def synchronize(self):
        self.record_event().synchronize()


class Memory:
    """What a tensor and its views share. Once they are freed, torch gives it to the next work on
    the stream that it was made on, at once. Pinned memory goes back to the host."""

    def __init__(self, card, pinned=False, bytes=0):
        self._card, self.owner = card, Stream(card) if pinned else card.current_stream()
        self.used, self.written, self.bytes = {}, {}, bytes
        card.memories.add(self)

    def __del__(self):
        if self._card.works_left > 0 and not self.owner.follows(self.used):
            self._card.races.append("memory was freed that another stream is still using")


def mapper_runs_at_once(monkeypatch):
    """The worst order for a handover: each job is done before the tracker takes another step."""
    submit = MapWorker.submit

    def submit_and_wait(worker, job):
        submit(worker, job)
        worker._in_turn(lambda: None)

    monkeypatch.setattr(MapWorker, "submit", submit_and_wait)
