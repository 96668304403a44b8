"""Progress bars, and the blocks that keep work on many rows small. Work can stop at either."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from stanglm.common.stopping import stop_if_asked

BLOCK_CELLS = 1_000_000
_CLOCK: ContextVar["tqdm[Any] | None"] = ContextVar("clock", default=None)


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
    """Shows the time spent on work whose length is not known. Each call of `blocks` moves it on."""
    with progress_bar(None, label, show) as clock:
        token = _CLOCK.set(clock)
        try:
            yield
        finally:
            _CLOCK.reset(token)


def blocks(count: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices over `count` items of `width` cells each."""
    size = max(1, cells // max(width, 1))
    if (clock := _CLOCK.get()) is not None:
        clock.update()
    for start in range(0, count, size):
        stop_if_asked()
        yield slice(start, min(start + size, count))


def tracked_blocks(count: int, width: int, label: str) -> Iterator[slice]:
    with progress_bar(count, label) as bar:
        for block in blocks(count, width):
            yield block
            bar.update(block.stop - block.start)
