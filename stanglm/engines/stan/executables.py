"""The compiled programs: those in the wheel, and a cache keyed by all that affects a build."""

import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from joblib import cpu_count

from stanglm.engines.runs import Program
from stanglm.engines.stan.platforms import HOST, has_avx2, windowless
from stanglm.engines.stan.processes import cache_folder, run_worker
from stanglm.engines.stan.running import CompiledProgram, load
from stanglm.engines.stan.toolchain import Toolchain, announce, ensure_toolchain
from stanglm.errors import StanError

BUNDLED = Path(__file__).parents[2] / "executables"
# Stan makes sixteen copies of a model's long density. Curbing their growth saves GCC a third of
# its time, and Clang ignores it.
QUICK = ("--param=large-function-growth=0", "--param=inline-unit-growth=5")


@dataclass(frozen=True)
class Build:
    name: str
    flags: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # for make
    main_folder: Path | None = None  # that holds a main.o other than CmdStan's


PORTABLE = Build("portable")
# It links to CmdStan's own main.o, which spares a minute's compiling. The two pass each other
# vectors, so Eigen must allocate as it does there, and no instruction may assume a wider
# alignment. The assembler's flag sees to that, and to MinGW's misaligned stack too.
AVX2 = Build(
    "avx2",
    (
        *("-mavx2", "-mfma", "-DSTAN_NO_RANGE_CHECKS", "-Wa,-muse-unaligned-vector-move"),
        *("-DEIGEN_MAX_ALIGN_BYTES=16", "-DEIGEN_MALLOC_ALREADY_ALIGNED=1"),
    ),
)
BUILDS = (AVX2, PORTABLE)


def runnable() -> tuple[Build, ...]:
    """The builds that may run here, the fastest first."""
    chosen = os.environ.get("STANGLM_BUILD")
    if chosen and chosen not in (kind.name for kind in BUILDS):
        raise StanError(f"STANGLM_BUILD must be avx2 or portable, not {chosen!r}.")
    return BUILDS if has_avx2() and chosen != PORTABLE.name else (PORTABLE,)


def buildable(toolchain: Toolchain, builds: tuple[Build, ...]) -> Iterator[Build]:
    """AVX2 needs x86-64 and the GNU assembler of 2022 or later."""
    return (kind for kind in builds if not kind.flags or _accepts(toolchain, kind.flags))


def _accepts(toolchain: Toolchain, flags: tuple[str, ...]) -> bool:
    compiler = [toolchain.compiler or "", *toolchain.commands["CXX"].split()[1:]]  # "ccache g++"
    with tempfile.TemporaryDirectory() as folder:
        tried = subprocess.run(
            [*compiler, *flags, "-c", "-x", "c++", "-", "-o", "empty.o"],
            input=b"",
            capture_output=True,
            cwd=folder,
            env=toolchain.environment,
            **windowless(),
        )
    return not tried.returncode


def compiled(program: Program) -> CompiledProgram:
    if not (executable := bundled(program)):
        toolchain = ensure_toolchain()
        executable = cached(program, toolchain) or build(
            program, toolchain, next(buildable(toolchain, runnable()))
        )
    return started(executable)


def started(executable: Path) -> CompiledProgram:
    try:
        return load(executable)
    except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        remedy = (
            "Reinstall stanglm, on a disk that may hold programs."
            if executable.is_relative_to(BUNDLED)
            else f"Delete {cache_folder()}, and the next fit will rebuild it."
        )
        raise StanError(f"{executable} does not start ({error}). {remedy}") from error


def bundled(program: Program) -> Path | None:
    paths = (BUNDLED / kind.name / file_name(program) for kind in runnable())
    return next(filter(Path.exists, paths), None)


def cached(program: Program, toolchain: Toolchain) -> Path | None:
    paths = (_folder(toolchain, kind) / file_name(program) for kind in runnable())
    return next(filter(Path.exists, paths), None)


def build(program: Program, toolchain: Toolchain, kind: Build) -> Path:
    target = _folder(toolchain, kind) / file_name(program)
    if target.exists():
        return target
    environment = toolchain.environment
    announce(f"compiling {program.name}.stan, {kind.name} build (once; about a minute).")
    run_worker(
        f"{program.name}.stan could not be compiled into {target.parent} with {toolchain.cmdstan}. "
        'See `python -m stanglm info`, or fit with method="mh", which needs no Stan.',
        environment,
        task="compile",
        target=target,
        lock=target.with_suffix(".lock"),
        name=program.name,
        code=program.code,
        main_folder=kind.main_folder or toolchain.main_folder,
        spare_folder=HOST.spare_folder,
        libraries=toolchain.libraries,
        options=make_options(toolchain, kind),
    )
    return target


def build_all(programs: list[Program], toolchain: Toolchain, kind: Build) -> list[Path]:
    with ThreadPoolExecutor(min(cpu_count(), 2)) as pool:  # a compiler takes up to 3 GB
        return list(pool.map(lambda program: build(program, toolchain, kind), programs))


def make_options(toolchain: Toolchain, kind: Build) -> dict[str, str]:
    # Precompiled headers would be written into CmdStan.
    options = {"PRECOMPILED_HEADERS": "false", "O": "2"}
    options["CXXFLAGS_OPTIM"] = " ".join([*QUICK, *kind.flags])
    if toolchain.conda_prefix and "TBB_INC" in toolchain.settings:  # quoted, in case of a space
        options["CXXFLAGS_TBB"] = f'-I "{toolchain.conda_prefix / "include"}"'
    return options | kind.variables


def file_name(program: Program, suffix: str = HOST.suffix) -> str:
    return f"{program.name}_{digest(program.code)}{suffix}"


def _folder(toolchain: Toolchain, kind: Build) -> Path:
    compiler = Path(toolchain.compiler or "").resolve()
    tools = digest(
        toolchain.cmdstan,
        toolchain.version,
        toolchain.settings,
        [
            (path, path.stat().st_size)
            for path in (compiler, *sorted(toolchain.main_folder.glob("main*.o")))
        ],
        toolchain.commands["CXX"],
        platform.system(),
        platform.machine(),
        make_options(toolchain, kind),
    )
    return cache_folder() / kind.name / tools


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
