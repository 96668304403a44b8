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
from pathlib import Path
from typing import Any

from filelock import FileLock

PROGRESS = "progress "


def install(target: Path, spec: str) -> None:
    import rattler

    prefix = target.parent
    shutil.rmtree(prefix, ignore_errors=True)

    class Reporter(rattler.InstallerReporter):  # the inherited methods do nothing
        def on_link_start(self, operation: int, package_name: str) -> int:
            print(f"{PROGRESS}{shares[package_name]}", flush=True)
            return operation

    with tempfile.TemporaryDirectory(dir=prefix.parent) as folder:
        downloads = Path(folder)
        gateway, machine = rattler.Gateway(downloads / "index"), rattler.VirtualPackage.detect()
        records = asyncio.run(
            rattler.solve(["conda-forge"], [spec], gateway, virtual_packages=machine)
        )
        total = sum(record.size or 0 for record in records)
        shares = {record.name.normalized: (record.size or 0) / total for record in records}
        reporter = Reporter()  # type: ignore[abstract]
        asyncio.run(
            rattler.install(records, prefix, downloads, show_progress=False, reporter=reporter)
        )
    for specs in prefix.glob("lib/gcc/*/*/specs"):  # GCC would split its own path at a space
        text = specs.read_text().replace(str(prefix), str(prefix).replace(" ", "\\ "))
        specs.unlink()
        specs.write_text(text)
    target.touch()


def compile_program(target: Path, code: str, main_folder: str, options: dict[str, str]) -> None:
    """Builds beside a copy of CmdStan's main file, so that make writes nothing into CmdStan."""
    from cmdstanpy import compile_stan_file

    # make cannot take a space, or most other marks, in the path of what it builds.
    places = (str(target.parent), tempfile.gettempdir(), "/tmp")
    place = next(
        p for p in places if re.fullmatch(r"([A-Z]:)?[\w./\\-]+", os.path.realpath(p), re.ASCII)
    )
    with tempfile.TemporaryDirectory(dir=place, prefix="stanglm-build-") as folder:
        scratch = Path(folder)
        os.environ["TMPDIR"] = folder
        shutil.copy(Path(os.environ["CMDSTAN"], "src", "cmdstan", "main.cpp"), scratch)
        for built in Path(main_folder).glob("main*.o"):
            (scratch / f"{built.stem}.d").touch()
            shutil.copy(built, scratch)
        source = scratch / f"{target.stem}.stan"
        source.write_text(code, "utf-8")
        options = {**options, "CMDSTAN_MAIN": (scratch / "main.cpp").as_posix()}
        executable = compile_stan_file(source, stanc_options={"O1": True}, cpp_options=options)
        if Path(main_folder) == target.parent.parent:
            for built in scratch.glob("main*.o"):
                _publish(built, Path(main_folder, built.name))
        _publish(Path(executable), target)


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
        sys.exit(f"{type(error).__name__}: {error}")
