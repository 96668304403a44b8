"""`python -m stanglm install` and `python -m stanglm info`."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from urllib.request import getproxies

from stanglm import __version__
from stanglm.engines.stan import executables, toolchain
from stanglm.engines.stan.platforms import HOST, has_avx2
from stanglm.engines.stan.processes import cache_folder, failure_log
from stanglm.engines.stan.programs import load_program, program_names
from stanglm.errors import StanError


def install(portable_only: bool) -> None:
    programs = [p for p in map(load_program, program_names()) if not executables.bundled(p)]
    if programs:
        tools = toolchain.ensure_toolchain(try_again=True)
        wanted = (executables.PORTABLE,) if portable_only else executables.BUILDS
        for kind in executables.buildable(tools, wanted):
            executables.build_all(programs, tools, kind)


def info() -> None:
    print(f"stanglm {__version__} on Python {platform.python_version()} ({sys.executable})")
    print(f"{platform.platform()}, {'with' if has_avx2() else 'without'} AVX2")
    packages = ("cmdstanpy", "numpy", "scipy", "pandas", "arviz", "statsmodels", "py-rattler")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    print(f"Cache: {_folder_state(cache_folder())}")
    print(f"Temporary files: {_folder_state(Path(tempfile.gettempdir()))}")
    for name, value in sorted(os.environ.items()):
        if name.startswith("STANGLM_") or name in ("CMDSTAN", "CXX", "MAKE", "SSL_CERT_FILE"):
            print(
                f"{name}={toolchain.without_secrets(value) if name == 'STANGLM_CHANNEL' else value}"
            )
    programs = [load_program(name) for name in program_names()]
    tools = None if all(map(executables.bundled, programs)) else _toolchain_info()
    for program in programs:
        found = executables.bundled(program) or (tools and executables.cached(program, tools))
        state = _executable_state(found) if found else "not compiled"
        print(f"  {program.name}.stan, version {program.version}: {state}")


def _toolchain_info() -> toolchain.Toolchain | None:
    proxies = {k: toolchain.without_secrets(v) for k, v in getproxies().items()}
    downloads = "forbidden" if toolchain.offline() else "allowed"
    print(f"Downloads: {downloads}. Proxies: {proxies or 'none'}")
    for check in (toolchain.channel, HOST.prerequisites):
        try:
            check()
        except StanError as error:
            print(error)
    for other in toolchain.candidates():
        if other.fault:
            print(f"Not used: {other.cmdstan} {other.fault}")
    if tools := toolchain.existing_toolchain():
        print(f"CmdStan {'.'.join(map(str, tools.version))}: {tools.cmdstan}")
        print(f"Compiler: {tools.compiler}\nmake: {tools.find(tools.commands['MAKE'])}")
    else:
        print("CmdStan: none yet. The first fit, or `python -m stanglm install`, downloads it.")
    if failure_log().exists():
        lines = failure_log().read_text("utf-8").splitlines()
        print(f"Making {lines[0]} failed. {failure_log()} ends:", *lines[1:][-8:], sep="\n  | ")
    return tools


def _folder_state(folder: Path) -> str:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), None)
    if nearest is None:
        return f"{folder} (no such drive)"
    access = "writable" if nearest.is_dir() and os.access(nearest, os.W_OK) else "not writable"
    return f"{folder} ({access}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free)"


def _executable_state(executable: Path) -> str:
    try:
        built = executables.started(executable).exe_info()
    except StanError as error:
        return str(error)
    if executable.is_relative_to(executables.BUNDLED):
        stan = ".".join(built[f"stan_version_{part}"] for part in ("major", "minor", "patch"))
        return f"{executable.parent.name} build, from the wheel (CmdStan {stan})"
    return f"{executable.parents[1].name} build"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stanglm")
    commands = parser.add_subparsers(dest="command", required=True)
    installer = commands.add_parser("install", help="set up CmdStan and compile every program")
    installer.add_argument("--portable", action="store_true", help="skip the faster AVX2 builds")
    commands.add_parser("info", help="say what is in use, and why a set-up failed")
    arguments = parser.parse_args()
    try:
        if arguments.command == "install":
            install(arguments.portable)
        info()
    except StanError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
