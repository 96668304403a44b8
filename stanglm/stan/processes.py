"""Child processes that stop when the user does, and leave the user's process as it was."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson
import psutil
from cmdstanpy.utils import stancsv

from stanglm.arrays import Array
from stanglm.errors import StanError
from stanglm.progress import progress_bar
from stanglm.stan import worker

Result = TypeVar("Result")


def run_worker(failure: str, environment: dict[str, str], **job: Any) -> None:
    """Runs a job of worker.py. `failure` begins the message if it fails."""
    said = []
    with (
        progress_bar(100, "Downloading", None if job["task"] == "install" else False) as bar,
        subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            text=True,
            errors="replace",
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        try:
            json.dump(job, process.stdin, default=str)
            process.stdin.close()
            for line in process.stdout:
                if line.startswith(worker.PROGRESS):
                    bar.update(int(100 * float(line.removeprefix(worker.PROGRESS))))
                else:
                    said.append(line[:400].rstrip())
        except BaseException:
            with contextlib.suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                _kill([parent, *parent.children(recursive=True)])
            raise
    if process.returncode:
        raise StanError("\n".join([failure, f"Exit code {process.returncode}.", *said[-15:]]))


@contextlib.contextmanager
def workspace(data: dict[str, Any]) -> Iterator[Path]:
    """A temporary folder that holds data.json. Failures within it become StanError."""
    try:
        with tempfile.TemporaryDirectory(prefix="stanglm-") as folder:
            write_json(Path(folder, "data.json"), data)
            yield Path(folder)
    except StanError:
        raise
    except OSError as error:
        raise StanError(
            f"Stan could not be run: {error}. Check for space in {tempfile.gettempdir()} (TMPDIR "
            "moves it), and see `python -m stanglm info`."
        ) from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_bytes(orjson.dumps(content, np.ascontiguousarray, orjson.OPT_SERIALIZE_NUMPY))


def read_table(path: str, rows: int) -> Array:
    """The last rows of a CSV file of Stan's, in a fraction of the memory that CmdStanPy takes."""
    with Path(path).open("rb") as file:
        lines = [line for line in file if line.endswith(b"\n") and not line.startswith(b"#")][1:]
    if len(lines) < rows:
        raise ValueError(f"Its output has {len(lines):,} of {rows:,} rows.")
    return _parse(lines[-rows:])


def _parse(csv_bytes_list: list[bytes]) -> Array:
    return (
        np.loadtxt(csv_bytes_list, delimiter=",", ndmin=2) if csv_bytes_list else np.empty((0, 0))
    )


def call_stan(
    call: Callable[[], Result], folder: Path, tick: Callable[[], object] = lambda: None
) -> Result:
    """Runs a CmdStanPy call that writes into `folder`, with `tick` five times a second.

    CmdStanPy neither stops its chains on an interrupt nor holds back the queued ones, so the
    call runs in a thread while this one stays free to kill them.
    """
    with _TAMED, ThreadPoolExecutor(1) as pool:
        future = pool.submit(call)
        try:
            while not wait([future], timeout=0.2).done:
                tick()
        finally:
            while not future.done():
                _kill(psutil.Process().children(), working_in=folder.name)
                wait([future], timeout=0.02)
    try:
        return future.result()
    except (RuntimeError, ValueError, IndexError) as error:
        raise StanError(_diagnosis(error, folder)) from error


def _kill(processes: Iterable[psutil.Process], working_in: str = "") -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if working_in in " ".join(process.cmdline()):
                process.kill()


def _diagnosis(error: Exception, folder: Path) -> str:
    codes = [line.strip() for line in str(error).splitlines() if "retcodes" in line]
    consoles = [path.read_text(errors="replace") for path in folder.glob("*stdout*.txt")]
    last = dict.fromkeys(
        line.strip() for text in consoles for line in text.strip().splitlines()[-3:]
    )
    free = psutil.disk_usage(str(folder)).free / 1e6
    return "\n".join(
        [
            f"Stan failed, so no result is kept. {str(error).splitlines()[0]}",
            *(f"{line} (a negative code is the signal that killed a chain)" for line in codes),
            *(line for line in last if line and "seconds" not in line),
            f"{folder.parent} has {free:,.0f} MB free. If that or memory ran out, make room.",
        ]
    )


class _Tamed:
    """Adjusts CmdStanPy while any thread is inside, and restores it afterwards.

    It would log what the diagnostics report, leave a variable in the environment, and parse with
    polars where that is installed, which hangs in a forked process.
    """

    VARIABLE = "STAN_NUM_THREADS"

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.variable: str | None = None
        self.parser = stancsv.csv_bytes_list_to_numpy
        logging.getLogger("cmdstanpy").addFilter(lambda record: not self.users)

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.variable = os.environ.get(self.VARIABLE)
                stancsv.csv_bytes_list_to_numpy = _parse
            self.users += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                stancsv.csv_bytes_list_to_numpy = self.parser
                os.environ.pop(self.VARIABLE, None)
                if self.variable is not None:
                    os.environ[self.VARIABLE] = self.variable


_TAMED = _Tamed()
