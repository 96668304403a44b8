"""`python -m stanglm install` and `python -m stanglm info`."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from joblib import cpu_count

from stanglm import __version__
from stanglm.engines.stan.executables import build, existing_executable
from stanglm.engines.stan.programs import load_program, program_names
from stanglm.engines.stan.toolchain import (
    cache_folder,
    candidates,
    ensure_toolchain,
    existing_toolchain,
)
from stanglm.errors import StanError


def install(portable_only: bool) -> None:
    toolchain = ensure_toolchain()
    programs = [load_program(name) for name in program_names()]
    # A compiler takes up to 3 GB. The first native build also makes what the others link to.
    with ThreadPoolExecutor(min(cpu_count(), 2)) as pool:
        first = [] if portable_only else [pool.submit(build, programs[0], toolchain, True)]
        list(pool.map(lambda program: build(program, toolchain, False), programs))
        for future in first:
            future.result()
            list(pool.map(lambda program: build(program, toolchain, True), programs))


def info() -> None:
    print(f"stanglm {__version__} on Python {sys.version.split()[0]}")
    packages = ("cmdstanpy", "numpy", "pandas", "arviz", "statsmodels")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    print(f"Cache: {cache_folder()}")
    for other in candidates():
        if other.fault:
            print(f"Not used: {other.cmdstan} {other.fault}")
    toolchain = existing_toolchain()
    if toolchain:
        print(f"CmdStan {'.'.join(map(str, toolchain.version))}: {toolchain.cmdstan}")
        print(f"Compiler: {toolchain.compiler}")
    else:
        print("CmdStan: none yet. The first fit, or `python -m stanglm install`, installs it.")
    for program in map(load_program, program_names()):
        executable = existing_executable(program, toolchain) if toolchain else None
        state = f"{executable.parents[2].name} build" if executable else "not compiled"
        print(f"  {program.name}.stan, version {program.version}: {state}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stanglm")
    commands = parser.add_subparsers(dest="command", required=True)
    installer = commands.add_parser("install", help="set up CmdStan and compile every program")
    installer.add_argument(
        "--portable", action="store_true", help="skip the faster builds for this processor"
    )
    commands.add_parser("info", help="say what is in use")
    arguments = parser.parse_args()
    try:
        if arguments.command == "install":
            install(arguments.portable)
        info()
    except StanError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
