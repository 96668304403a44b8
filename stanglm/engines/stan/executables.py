"""The cache of compiled programs, keyed by everything that affects an executable."""

import hashlib
import platform
import subprocess
import sysconfig
from functools import cache
from pathlib import Path
from typing import Any

from cmdstanpy import CmdStanModel

from stanglm.engines.runs import Program
from stanglm.engines.stan.processes import run_chain, run_worker
from stanglm.engines.stan.toolchain import Toolchain, announce, cache_folder, ensure_toolchain
from stanglm.errors import StanError

# Stan makes sixteen copies of a model's long density. Curbing their growth saves GCC a third of
# its time, and Clang ignores it.
QUICK = "--param=large-function-growth=0 --param=inline-unit-growth=5"
# Precompiled headers would be written into CmdStan.
PORTABLE = {"PRECOMPILED_HEADERS": "false", "O": "2", "CXXFLAGS_OPTIM": QUICK}
NATIVE = {**PORTABLE, "CXXFLAGS_OPTIM": f"{QUICK} -march=native", "STAN_NO_RANGE_CHECKS": "true"}


class CompiledProgram(CmdStanModel):
    _info: dict[str, str] | None = None

    def exe_info(self) -> dict[str, str]:
        """Asked once: CmdStanPy would start a process for it before every run."""
        self._info = self._info or super().exe_info()
        return self._info

    def _run_cmdstan(self, runset: Any, idx: int, *unused: Any, **options: Any) -> None:
        """CmdStanPy keeps no hold on the processes that it starts, so it could not stop them."""
        runset._set_retcode(idx, run_chain(runset.cmd(idx), Path(runset.stdout_files[idx])))


def compiled(program: Program) -> CompiledProgram:
    """The build for this processor if `install` has made one, else the portable one."""
    toolchain = ensure_toolchain()
    return _load(existing_executable(program, toolchain) or build(program, toolchain, native=False))


def existing_executable(program: Program, toolchain: Toolchain) -> Path | None:
    kinds = (True, False) if (cache_folder() / "native").is_dir() else (False,)
    paths = (_executable(program, toolchain, native) for native in kinds)
    return next((path for path in paths if path.exists()), None)


def build(program: Program, toolchain: Toolchain, native: bool) -> Path:
    target = _executable(program, toolchain, native)
    if target.exists():
        return target
    announce(
        f"compiling {program.name}.stan{' for this processor' * native} (once; about a minute)."
    )
    options = dict(NATIVE if native else PORTABLE)
    if toolchain.is_conda:  # quoted, in case the path has a space
        options["CXXFLAGS_TBB"] = f'-I "{toolchain.cmdstan.parents[1] / "include"}"'
    run_worker(
        f"{program.name}.stan could not be compiled into {target.parent} with {toolchain.cmdstan}. "
        'See `python -m stanglm info`, or fit with method="mh", which needs no Stan.',
        toolchain.environment,
        task="compile",
        target=target,
        lock=target.parent / "lock",
        code=program.code,
        # Native code linked to the stock main.o aborts at run time, so it keeps its own.
        main_folder=target.parent.parent if native else toolchain.main_folder,
        options=options,
    )
    return target


def _executable(program: Program, toolchain: Toolchain, native: bool) -> Path:
    local = toolchain.cmdstan / "make" / "local"
    compiler = Path(toolchain.compiler or "").resolve()
    tools = _digest(
        toolchain.cmdstan,
        toolchain.version,
        local.read_bytes() if local.exists() else "",
        [
            (path, path.stat().st_size)
            for path in (compiler, *sorted(toolchain.main_folder.glob("main*.o")))
        ],
        toolchain.environment.get("CXX"),
        platform.system(),
        platform.machine(),
        (NATIVE, _processor_features(toolchain.compiler)) if native else PORTABLE,
    )
    folder = cache_folder() / ("native" if native else "portable") / tools / _digest(program.code)
    return folder / f"{program.name}{sysconfig.get_config_var('EXE')}"


@cache
def _processor_features(compiler: str) -> list[bytes]:
    """The macros that -march=native defines here."""
    command = [compiler, "-march=native", "-dM", "-E", "-x", "c++", "-"]
    return sorted(
        subprocess.run(command, input=b"", capture_output=True, check=False).stdout.splitlines()
    )


@cache
def _load(executable: Path) -> CompiledProgram:
    try:
        program = CompiledProgram(exe_file=executable)
        program.exe_info()
    except (OSError, RuntimeError, ValueError) as error:
        raise StanError(
            f"{executable} does not start ({error}). Delete {cache_folder()}, and the next fit "
            "will rebuild it."
        ) from error
    return program


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
