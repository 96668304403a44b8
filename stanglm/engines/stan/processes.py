"""Child processes that stop when the user does, and leave the user's process as it was."""

import contextlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cmdstanpy
import numpy as np
import orjson
import psutil
from cmdstanpy.utils import stancsv

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, progress_bar
from stanglm.common.stopping import CLEANUPS, if_terminated, stop_if_asked
from stanglm.engines.stan import worker
from stanglm.errors import StanError

Result = TypeVar("Result")

CLEANUPS[cmdstanpy._cleanup_tmpdir] = os.getpid()  # it leaves this to atexit, which a signal skips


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
                for member in [parent, *parent.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        member.kill()
            raise
    if process.returncode:
        raise StanError("\n".join([failure, f"Exit code {process.returncode}.", *said[-15:]]))


@contextlib.contextmanager
def workspace(data: dict[str, Any]) -> Iterator[Path]:
    """A temporary folder that holds data.json. Failures within it become StanError."""
    try:
        # Resolved, as CmdStanPy will write it. Its cleanup is known for as long as it exists.
        folder = Path(tempfile.gettempdir(), f"stanglm-{uuid.uuid4().hex}").resolve()
        remove = partial(shutil.rmtree, folder, ignore_errors=True)
        with if_terminated(remove), contextlib.ExitStack() as stack:
            stack.callback(remove)
            folder.mkdir(mode=0o700)
            write_json(folder / "data.json", data)
            del data  # its memory is free for the chains
            yield folder
    except OSError as error:
        raise StanError(
            f"Stan could not be run: {error}. Check for space in {tempfile.gettempdir()} (TMPDIR "
            "moves it), and see `python -m stanglm info`."
        ) from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Arrays go a block at a time: as text they are several times their size."""
    dumps = partial(orjson.dumps, default=np.ascontiguousarray, option=orjson.OPT_SERIALIZE_NUMPY)
    with path.open("wb") as file:
        file.write(b"{")
        for place, (name, value) in enumerate(content.items()):
            file.write(b"," * (place > 0) + dumps(name) + b":")
            if isinstance(value, np.ndarray) and value.size > 1:
                for rows in blocks(len(value), value[0].size, cells=100_000):
                    file.write((b"," if rows.start else b"[") + dumps(value[rows])[1:-1])
                file.write(b"]")
            else:
                file.write(dumps(value))
        file.write(b"}")


def read_table(path: str, rows: int) -> Array:
    """The last rows of a CSV file of Stan's, in a fraction of the memory that CmdStanPy takes."""
    with Path(path).open("rb") as file:
        lines = (line for line in file if line.endswith(b"\n") and not line.startswith(b"#"))
        table = np.loadtxt(lines, delimiter=",", skiprows=1, ndmin=2)
    if len(table) < rows:
        raise ValueError(f"Its output has {len(table):,} of {rows:,} rows.")
    return table[-rows:]


def _parse(csv_bytes_list: list[bytes]) -> Array:
    return (
        np.loadtxt(csv_bytes_list, delimiter=",", ndmin=2) if csv_bytes_list else np.empty((0, 0))
    )


@dataclass
class _Chains:
    """The processes of one call. Once they are stopped, those in the queue do not start."""

    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)
    stopped: bool = False
    failure: str = ""  # of the first to fail
    # Held from a process's start until it is listed, or a stop in between would miss it.
    lock: threading.RLock = field(default_factory=threading.RLock)

    def start(self, command: list[str], console: Path) -> subprocess.Popen[bytes] | None:
        with self.lock, console.open("wb") as file:
            if self.stopped:
                return None
            process = subprocess.Popen(
                command, cwd=console.parent, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
            self.processes.append(process)
            return process

    def stop(self, failure: str = "") -> None:
        with self.lock:
            self.stopped, self.failure = True, self.failure or failure
        for process in self.processes:
            process.kill()
            process.wait()


_CHAINS: dict[Path, _Chains] = {}


def call_stan(
    call: Callable[[], Result], folder: Path, tick: Callable[[], object] = lambda: None
) -> Result:
    """Runs a CmdStanPy call that writes into `folder`, with `tick` five times a second.

    CmdStanPy waits for all its chains on an interrupt, so the call runs in a thread while this
    one stays free to stop them.
    """
    chains = _CHAINS[folder] = _Chains()
    try:
        with _TAMED, if_terminated(chains.stop), ThreadPoolExecutor(1) as pool:
            try:
                future = pool.submit(call)
                while not wait([future], timeout=0.2).done:
                    stop_if_asked()
                    tick()
            finally:
                chains.stop()
    finally:
        del _CHAINS[folder]
    try:
        return future.result()
    except (RuntimeError, ValueError, IndexError) as error:
        raise StanError(_diagnosis(chains.failure or str(error), folder)) from error


def run_chain(command: list[str], console: Path) -> int:
    """Runs CmdStan in the folder of `console`, and returns its exit code. A failure stops all."""
    folder = console.parent
    chains = _CHAINS.get(folder, _Chains())
    # CmdStan splits a path at a comma, so it is given the files' bare names.
    command = [part.replace(f"={folder}{os.sep}", "=") for part in command]
    try:
        process = chains.start(command, console)
    except OSError as error:  # CmdStanPy would drop it
        chains.stop(f"A chain could not start: {error}.")
        return -1
    if process is None:
        return -1
    if code := process.wait():
        chains.stop(f"A chain ended with code {code} (if negative, the signal that killed it).")
    return code


def _diagnosis(failure: str, folder: Path) -> str:
    consoles = [path.read_text(errors="replace") for path in folder.glob("*stdout*.txt")]
    last = dict.fromkeys(
        line.strip() for text in consoles for line in text.strip().splitlines()[-3:]
    )
    causes = [x for text in consoles for x in text.splitlines() if "Exception" in x]
    last = dict.fromkeys([*causes[:1], *last])
    free = psutil.disk_usage(str(folder)).free / 1e6
    return "\n".join(
        [
            f"Stan failed, so no result is kept. {failure.splitlines()[0]}",
            *(line for line in last if line and "seconds" not in line),
            f"{folder.parent} has {free:,.0f} MB free. If that or memory ran out, make room. Each "
            "running chain holds a copy of the data, so cores=1 needs the least memory.",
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
