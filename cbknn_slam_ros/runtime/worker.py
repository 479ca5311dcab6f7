"""A thread for work that must not hold up the executor, and with it TF."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.task import Future

Job = Callable[[], Any]


class Worker:
    def __init__(self, name: str) -> None:
        self.skipped = 0
        self._failure: BaseException | None = None
        self._requests: deque[Job] = deque()
        self._newest: Job | None = None
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, job: Job) -> None:
        """Run this next, in place of an offer that has not begun."""
        with self._changed:
            self.skipped += self._newest is not None
            self._newest = job
            self._changed.notify()

    def request(self, job: Job) -> Future:
        """Run this for certain, ahead of offers. A callback can await the result."""
        future = Future()
        with self._changed:
            self._requests.append(lambda: future.set_result(job()))
            self._changed.notify()
        return future

    def check(self) -> None:
        """Raise what a job raised, which has ended the thread."""
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        try:
            while job := self._next_job():
                job()
        except BaseException as error:
            self._failure = error

    def _next_job(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._requests or self._newest)
            if self._requests:
                return self._requests.popleft()
            job, self._newest = self._newest, None
            return None if self._stopping else job
