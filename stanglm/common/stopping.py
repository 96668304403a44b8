"""Stopping work that an interrupt does not reach, and cleaning up when the process is ended."""

import contextlib
import os
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, wait
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# With the process that each belongs to, since a fork inherits them.
_CLEANUPS: dict[Callable[[], object], int] = {}
_ENDING = threading.Event()
_STOP_FILE: ContextVar[Path | None] = ContextVar("stop_file", default=None)


@contextlib.contextmanager
def if_terminated(cleanup: Callable[[], object]) -> Iterator[None]:
    """Runs `cleanup` before a signal ends the process. A handler of the user's is left alone."""
    in_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in _ENDINGS if in_main and signal.getsignal(n) == signal.SIG_DFL]
    _CLEANUPS[cleanup] = os.getpid()
    try:
        if _ENDING.is_set():  # a thread whose chains were stopped must not start on its next job
            raise CancelledError
        for number in taken:
            signal.signal(number, _clean_up_and_end)
        yield
    finally:
        _CLEANUPS.pop(cleanup, None)
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _clean_up_and_end(number: int, frame: object) -> None:
    """Raises nothing, because an exception could be caught, and reaches one thread only."""
    _ENDING.set()
    while _CLEANUPS:
        with contextlib.suppress(Exception):
            cleanup, owner = _CLEANUPS.popitem()  # the latest first: chains, then their folder
            if owner == os.getpid():
                cleanup()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signal


@contextlib.contextmanager
def submitted(
    executor: Executor, jobs: Sequence[Callable[[], Result]]
) -> Iterator[list[Future[Result]]]:
    """The futures of the jobs. On leaving, those that still run on this machine are stopped.

    An executor cannot cancel a running job, so the jobs watch for a file.
    """
    stop_file = Path(tempfile.gettempdir(), f"stanglm-stop-{uuid.uuid4().hex}")
    futures = []
    with if_terminated(stop_file.unlink):  # threads cannot take the signal for themselves
        try:
            for job in jobs:
                futures.append(executor.submit(_watching, stop_file, job))
            yield futures
        finally:
            if running := [f for f in futures if not f.cancel() and not f.done()]:
                stop_file.touch()
                try:
                    wait(running)
                finally:
                    stop_file.unlink()


def _watching(stop_file: Path, job: Callable[[], Any]) -> Any:
    token = _STOP_FILE.set(stop_file)
    try:
        stop_if_asked()
        return job()
    finally:
        _STOP_FILE.reset(token)


def stop_if_asked() -> None:
    """Long work calls this often."""
    if (stop_file := _STOP_FILE.get()) and stop_file.exists():
        raise CancelledError
