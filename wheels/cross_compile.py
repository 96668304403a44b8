"""Compiles a program for Windows with MinGW on Linux, into a folder laid out as in a wheel.

python wheels/cross_compile.py FOLDER PROGRAM
"""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stanglm.engines.stan.executables import BUILDS, QUICK, file_name
from stanglm.engines.stan.platforms import SYSTEMS
from stanglm.engines.stan.programs import load_program
from stanglm.engines.stan.toolchain import ensure_toolchain

COMPILER = "x86_64-w64-mingw32-g++-posix"
FOLDER, PROGRAM = Path(sys.argv[1]).resolve(), load_program(sys.argv[2])
CMDSTAN = ensure_toolchain().cmdstan
MATH = CMDSTAN / "stan/lib/stan_math"
TBB = next(MATH.glob("lib/tbb_*"))
HEADERS = [
    *(CMDSTAN / "src", CMDSTAN / "stan/src", *CMDSTAN.glob("stan/lib/rapidjson_*"), MATH),
    *(*MATH.glob("lib/eigen_*"), *MATH.glob("lib/boost_*"), *MATH.glob("lib/sundials_*/include")),
    *(*MATH.glob("lib/sundials_*/src/sundials"), TBB / "include"),
]
STAN = [
    *("-c", "-x", "c++", "-std=c++17", "-O2", *QUICK, *(f"-I{folder}" for folder in HEADERS)),
    *("-D_REENTRANT", "-D_USE_MATH_DEFINES", "-DBOOST_DISABLE_ASSERTS"),
]


def make(target, *arguments):
    if not (FOLDER / target).exists():
        subprocess.run(
            [COMPILER, "-w", "-DTBB_SUPPRESS_DEPRECATED_MESSAGES", *arguments, "-o", target],
            cwd=FOLDER,
            check=True,
        )


def make_tbb():
    (FOLDER / "version_string.ver").write_text('#define __TBB_VERSION_STRINGS(N) ""\n')
    flags = ["-shared", "-O1", "-mrtm", "-flifetime-dse=1", "-D__TBB_BUILD=1", "-DUSE_WINTHREAD"]
    headers = [
        f"-I{folder}" for folder in (".", TBB / "include", TBB / "src", TBB / "src/rml/include")
    ]
    sources = [*TBB.glob("src/tbb/*.cpp"), TBB / "src/rml/client/rml_tbb.cpp"]
    make("tbb.dll", *flags, *headers, *(path for path in sources if path.stem != "tbb_bind"))


FOLDER.mkdir(parents=True, exist_ok=True)
source = FOLDER / f"{PROGRAM.name}.stan"
source.write_text(PROGRAM.code)
subprocess.run([CMDSTAN / "bin/stanc", "--O1", source], check=True)
objects = {kind.name: f"{kind.name}-{file_name(PROGRAM, '.o')}" for kind in BUILDS}
with ThreadPoolExecutor(2) as pool:
    jobs = [pool.submit(make, "main.o", *STAN, CMDSTAN / "src/cmdstan/main.cpp")]
    jobs += [pool.submit(make_tbb)]
    jobs += [
        pool.submit(make, objects[kind.name], *STAN, *kind.flags, source.with_suffix(".hpp"))
        for kind in BUILDS
    ]
for job in jobs:
    job.result()
for name, built in objects.items():
    (place := FOLDER / "executables" / name).mkdir(parents=True, exist_ok=True)
    make(place / file_name(PROGRAM, ".exe"), built, "main.o", "tbb.dll", "-static-libgcc", "-s")
    for library in SYSTEMS["Windows"].libraries:
        found = subprocess.check_output([COMPILER, f"-print-file-name={library}"], text=True)
        shutil.copy(FOLDER / found.strip(), place)
