"""A script that installs CmdStan or compiles a program, in a process of its own.

Compiling changes the working directory and needs its own environment, and the user's process
must keep both. The worker holds the lock, so a build outlives the death of whoever asked for it,
and a result appears under its final name only when it is whole.
"""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from filelock import FileLock

PROGRESS = "progress "


def install(target: Path, spec: str, channel: str, patience: int) -> None:
    import rattler

    prefix = target.parent
    shutil.rmtree(prefix, ignore_errors=True)
    under_way: dict[int, float] = {}  # when each download last made progress

    class Reporter(rattler.InstallerReporter):  # the inherited methods do nothing
        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            return operation

        def on_download_start(self, cache_entry: int) -> int:
            under_way[cache_entry] = time.monotonic()
            return cache_entry

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            under_way[download_idx] = time.monotonic()

        def on_download_completed(self, download_idx: int) -> None:
            under_way.pop(download_idx, None)

        def on_link_start(self, operation: int, package_name: str) -> int:
            print(f"{PROGRESS}{shares[package_name]}", flush=True)
            return operation

    async def watched(work: Coroutine[Any, Any, Any], limit: int) -> Any:
        """rattler's own timeout is for a whole file, which a slow line would never meet."""
        task = asyncio.create_task(work)
        while not (await asyncio.wait([task], timeout=0.5))[0]:
            if (times := list(under_way.values())) and time.monotonic() > max(times) + limit:
                raise TimeoutError(f"No progress in {limit} s. STANGLM_TIMEOUT allows longer.")
        under_way.clear()
        return task.result()

    with tempfile.TemporaryDirectory(dir=prefix.parent, ignore_cleanup_errors=True) as folder:
        downloads = Path(folder)
        gateway, machine = rattler.Gateway(downloads / "index"), rattler.VirtualPackage.detect()
        under_way[0] = time.monotonic()  # the index, which reports no progress
        solving = rattler.solve([channel], [spec], gateway, virtual_packages=machine)
        records = asyncio.run(watched(solving, 3 * patience))
        total = sum(record.size or 1 for record in records)
        shares = {record.name.normalized: (record.size or 1) / total for record in records}
        reporter = Reporter()  # type: ignore[abstract]
        fetching = rattler.install(
            records, prefix, downloads, show_progress=False, reporter=reporter
        )
        asyncio.run(watched(fetching, patience))
    for specs in prefix.glob("lib/gcc/*/*/specs"):  # GCC would split its own path at a space
        text = specs.read_text().replace(str(prefix), str(prefix).replace(" ", "\\ "))
        specs.unlink()
        specs.write_text(text)
    target.touch()


def compile_program(
    target: Path,
    name: str,
    code: str,
    main_folder: str,
    spare_folder: str,
    libraries: list[str],
    options: dict[str, str],
) -> None:
    """Builds beside a copy of CmdStan's main file, so that make writes nothing into CmdStan."""
    from cmdstanpy import compile_stan_file

    place = plain_folder(str(target.parent), tempfile.gettempdir(), spare_folder)
    with tempfile.TemporaryDirectory(
        dir=place, prefix="stanglm-build-", ignore_cleanup_errors=True
    ) as folder:
        scratch = Path(folder)
        os.environ.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder))
        shutil.copy(Path(os.environ["CMDSTAN"], "src", "cmdstan", "main.cpp"), scratch)
        for built in Path(main_folder).glob("main*.o"):
            (scratch / f"{built.stem}.d").touch()
            shutil.copy(built, scratch)
        source = scratch / f"{name}.stan"
        source.write_text(code, "utf-8")
        options = {**options, "CMDSTAN_MAIN": (scratch / "main.cpp").as_posix()}
        executable = compile_stan_file(source, stanc_options={"O1": True}, cpp_options=options)
        with FileLock(target.with_name("libraries.lock")):
            for library in map(Path, libraries):
                if not target.with_name(library.name).exists():  # one in use cannot be replaced
                    _publish(library, target.with_name(library.name))
        _publish(Path(executable), target)


def plain_folder(*places: str) -> str:
    """make cannot take a space, an accent or most other marks in the path of what it builds."""
    for place in map(os.path.realpath, places):
        if re.fullmatch(r"([A-Za-z]:)?[\w./\\-]+", place, re.ASCII):
            return place
    raise OSError("Set STANGLM_CACHE to a folder whose path has only letters and digits.")


def _publish(built: Path, target: Path) -> None:
    partial = target.with_name(f"partial-{os.getpid()}")
    shutil.copy(built, partial)
    partial.replace(target)


def main(task: str, target: str, lock: str, **arguments: Any) -> None:
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if not Path(target).exists():
            (install if task == "install" else compile_program)(Path(target), **arguments)


if __name__ == "__main__":
    try:
        main(**json.load(sys.stdin))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(1)  # a download that is still under way would crash an orderly exit
