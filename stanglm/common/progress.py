"""Progress bars, and the blocks that keep work on many rows small. Work can stop at either."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from typing import Any, TypeVar

from joblib import cpu_count
from tqdm import tqdm

from stanglm.common.stopping import stop_if_asked

Result = TypeVar("Result")

BLOCK_CELLS, THREAD_CELLS = 1_000_000, 250_000
MOST_THREADS = 8


class _Bar(tqdm):  # type: ignore[type-arg]
    """Without tqdm's background thread and lock between processes, which make forking unsafe."""

    monitor_interval = 0
    _lock = threading.RLock()

    def update(self, n: Any = 1) -> bool | None:
        stop_if_asked()
        return super().update(n)


def progress_bar(total: int | None, label: str, show: bool | None = None) -> "tqdm[Any]":
    """By default the bar appears only in a terminal or notebook, once the work proves long."""
    if sys.stderr is None:  # as under pythonw
        show = False
    visible = ("ipykernel" in sys.modules or sys.stderr.isatty()) if show is None else show
    look: dict[str, Any] = {"bar_format": "{desc}: {elapsed}"} if total is None else {}
    return _Bar(
        total=total, desc=label, disable=not visible, delay=0 if show else 1, leave=False, **look
    )


@contextmanager
def working(label: str, show: bool | None = None) -> Iterator[None]:
    """Shows the time spent on work whose length is not known."""
    with progress_bar(None, label, show) as clock, ThreadPoolExecutor(1) as pool:
        done = threading.Event()

        def tick() -> None:
            while not done.wait(0.5):
                clock.update()

        try:
            if not clock.disable:
                pool.submit(tick)
            yield
        finally:
            done.set()


def blocks(count: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices over `count` items of `width` cells each."""
    size = max(1, cells // max(width, 1))
    for start in range(0, count, size):
        stop_if_asked()
        yield slice(start, min(start + size, count))


def tracked_blocks(count: int, width: int, label: str) -> Iterator[slice]:
    with progress_bar(count, label) as bar:
        for block in blocks(count, width):
            yield block
            bar.update(block.stop - block.start)


def in_threads(
    work: Callable[[slice], Result], count: int, width: int, label: str | None = None
) -> Iterator[tuple[slice, Result]]:
    """Each block with its `work`, in order. NumPy lets several run at once, if they are large."""
    spans, pending = blocks(count, width, THREAD_CELLS), deque[tuple[slice, Future[Result]]]()
    workers = min(cpu_count(), MOST_THREADS) if count * width > BLOCK_CELLS else 1
    with (
        progress_bar(count, label or "", None if label else False) as bar,
        ThreadPoolExecutor(workers) as pool,
    ):
        while True:
            for span in islice(spans, 2 * workers - len(pending)):
                pending.append((span, pool.submit(copy_context().run, work, span)))
            if not pending:
                return
            span, future = pending.popleft()
            yield span, future.result()
            bar.update(span.stop - span.start)
