"""Running a compiled program: chains that stop when the user does, and their output."""

import contextlib
import logging
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
from cmdstanpy import CmdStanModel

from stanglm.common.arrays import Array
from stanglm.common.stopping import if_terminated, stop_if_asked
from stanglm.engines.stan.platforms import windowless
from stanglm.errors import StanError

Result = TypeVar("Result")


class CompiledProgram(CmdStanModel):
    _info: dict[str, str] | None = None

    def exe_info(self) -> dict[str, str]:
        """Asked once. CmdStanPy would ask before every run, and needs a working directory."""
        if self._info is None:
            said = subprocess.check_output(
                [self.exe_file, "info"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                **windowless(),
            )
            self._info = dict(re.findall(r"(\w+) ?= ?(\S+)", said.decode(errors="replace")))
        return self._info

    def _run_cmdstan(self, runset: Any, idx: int, *unused: Any, **options: Any) -> None:
        """CmdStanPy keeps no hold on the processes that it starts, so it could not stop them.

        It is told no exit code, so it raises where it would go on to parse the output. It parses
        with polars where that is installed, which hangs in a forked process.
        """
        console = Path(runset.stdout_files[idx])
        _CHAINS[console.parent].run(runset.cmd(idx), console, Path(runset.csv_files[idx]))


@cache
def load(executable: Path) -> CompiledProgram:
    with _TAMED.keeping("STAN_TBB", "PATH"):
        os.environ["STAN_TBB"] = str(executable.parent)  # or on Windows it would look for CmdStan
        program = CompiledProgram(exe_file=executable)
        program.exe_info()
    return program


def read_table(path: Path, rows: int) -> tuple[list[str], Array]:
    """The column names and the rows of a CSV file of Stan's, which must be whole."""
    with path.open("rb") as file:
        lines = (line for line in file if line.endswith(b"\n") and not line.startswith(b"#"))
        names, first = next(lines, b"").decode().strip().split(","), list(islice(lines, 1))
        table = np.loadtxt(chain(first, lines), delimiter=",", ndmin=2) if first else np.empty(0)
    if len(table) != rows:
        raise ValueError(f"Its output has {len(table):,} of {rows:,} rows.")
    return names, table


@dataclass
class _Chains:
    """The processes of one call. Once they are stopped, those in the queue do not start."""

    harmless: str | None  # what Stan says when its exit code is no failure
    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    stopped: bool = False
    failure: str = ""  # of the first to fail
    # Held from a process's start until it is listed, or a stop in between would miss it.
    lock: threading.RLock = field(default_factory=threading.RLock)

    def run(self, command: list[str], console: Path, output: Path) -> None:
        """Runs CmdStan in the folder of `console`. A failure stops all."""
        # CmdStan splits a path at a comma, and on Windows garbles accents, so it gets bare names.
        command = [part.replace(f"={console.parent}{os.sep}", "=") for part in command]
        try:
            process = self.start(command, console)
        except OSError as error:  # CmdStanPy would drop it
            return self.stop(f"A chain could not start: {error}.")
        code = process and process.wait()
        if code and not (self.harmless and self.harmless in console.read_text(errors="replace")):
            self.stop(f"A chain ended with code {code} (if negative, the signal that killed it).")
        self.outputs.append(output)

    def start(self, command: list[str], console: Path) -> subprocess.Popen[bytes] | None:
        with self.lock:
            if self.stopped:  # and makes no file, since the folder may be on its way out
                return None
            with console.open("wb") as file:
                process = subprocess.Popen(
                    command,
                    cwd=console.parent,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    **windowless(),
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
    call: Callable[[], object],
    read: Callable[[list[Path]], Result],
    folder: Path,
    tick: Callable[[], object] = lambda: None,
    harmless: str | None = None,
) -> Result:
    """Runs a CmdStanPy call that writes into `folder`, and reads the chains' files, in order.

    CmdStanPy waits for all its chains on an interrupt, so the call runs in a thread while this
    one stays free to stop them, and to `tick` five times a second.
    """
    chains = _CHAINS[folder] = _Chains(harmless)

    def work() -> Result:
        try:
            call()
        except RuntimeError:  # for want of exit codes
            if chains.stopped or not chains.outputs:
                raise
        return read(sorted(chains.outputs, key=lambda path: (len(path.name), path.name)))

    try:
        with (
            _TAMED.keeping("STAN_NUM_THREADS"),
            if_terminated(chains.stop),
            ThreadPoolExecutor(1) as pool,
        ):
            try:
                future = pool.submit(work)
                while not wait([future], timeout=0.2).done:
                    stop_if_asked()
                    tick()
            finally:
                chains.stop()
    finally:
        del _CHAINS[folder]
    try:
        return future.result()
    except (OSError, RuntimeError, ValueError) as error:
        raise StanError(_diagnosis(chains.failure or str(error), folder)) from error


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
    """Silences CmdStanPy while any thread is inside, and then undoes what it set for itself."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.before: dict[str, str | None] = {}
        logging.getLogger("cmdstanpy").addFilter(lambda record: not self.users)

    @contextlib.contextmanager
    def keeping(self, *variables: str) -> Iterator[None]:
        with self.lock:
            self.before = {name: os.environ.get(name) for name in variables} | self.before
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                while self.before and not self.users:
                    name, value = self.before.popitem()
                    if value is None:
                        os.environ.pop(name, None)
                    else:
                        os.environ[name] = value


_TAMED = _Tamed()
