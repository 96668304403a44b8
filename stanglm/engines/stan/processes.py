"""The worker's process, and the folders that Stan works in."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import platformdirs
import psutil

from stanglm.common.progress import blocks, progress_bar
from stanglm.common.stopping import if_terminated
from stanglm.engines.stan import worker
from stanglm.engines.stan.platforms import windowless
from stanglm.errors import StanError


def cache_folder() -> Path:
    chosen = os.environ.get("STANGLM_CACHE") or platformdirs.user_cache_dir("stanglm", False)
    return Path(chosen).expanduser().resolve()


def failure_log() -> Path:
    """The target of the last job to fail and all that it said, until that job succeeds."""
    return cache_folder() / "failure.log"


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
            cwd=tempfile.gettempdir(),  # the user's may have been deleted
            **windowless(),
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
    with contextlib.suppress(OSError):  # the cache itself may be the trouble
        log, heading = failure_log(), f"{job['target']}\n"
        if process.returncode:
            log.write_text(heading + "\n".join([failure, *said, ""]), "utf-8")
        elif log.read_text("utf-8").startswith(heading):
            log.unlink()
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
