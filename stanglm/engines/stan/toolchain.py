"""Finding a CmdStan that can be used, or installing one into the cache."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from stanglm.engines.stan.processes import run_worker
from stanglm.errors import StanError

OLDEST = (2, 37)
INSTALLED = "2.39"
BUILD_VARIABLES = re.compile(r"(C|CPP|CXX|LD|MAKE|STANC)FLAGS.*|LDLIBS|STAN_.*|O")


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path

    @property
    def version(self) -> tuple[int, ...]:
        makefile = self.cmdstan / "makefile"
        text = makefile.read_text("utf-8") if makefile.is_file() else ""
        found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", text)
        return tuple(map(int, found.groups())) if found else ()

    @property
    def is_conda(self) -> bool:
        above = self.cmdstan.parents
        return above[0].name == "bin" and any((p / "conda-meta").is_dir() for p in above[1:3])

    @property
    def main_folder(self) -> Path:
        return self.cmdstan / "src" / "cmdstan"

    @property
    def environment(self) -> dict[str, str]:
        """For a build: the user's, less what would change the executable unseen."""
        variables = {k: v for k, v in os.environ.items() if not BUILD_VARIABLES.fullmatch(k)}
        variables["CMDSTAN"] = str(self.cmdstan)
        if self.is_conda:
            programs = self.cmdstan.parent
            variables["PATH"] = os.pathsep.join([str(programs), variables.get("PATH", os.defpath)])
            for compiler in [*programs.glob("*-apple-*-clang++"), *programs.glob("*-conda-*-g++")]:
                variables["CXX"] = compiler.name
        return variables

    def find_program(self, variable: str, default: str) -> str | None:
        environment = self.environment
        return shutil.which(
            (environment.get(variable) or default).split()[0], path=environment.get("PATH")
        )

    @property
    def compiler(self) -> str | None:
        return self.find_program("CXX", "g++")

    @property
    def fault(self) -> str | None:
        """Why it cannot be used. One that is not built would be changed by building it."""
        if not self.version:
            return "is not a CmdStan"
        if self.version < OLDEST:
            return "is older than {}.{}".format(*OLDEST)
        if not any(self.main_folder.glob("main*.o")) or not any(self.cmdstan.glob("bin/stanc*")):
            return "has not been built"
        if not self.compiler or not self.find_program("MAKE", "make"):
            return "has no C++ compiler or make"
        return None


def cache_folder() -> Path:
    chosen = os.environ.get("STANGLM_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("stanglm")).expanduser().resolve()


def candidates() -> list[Toolchain]:
    """The CmdStans on this machine, in the order of preference."""
    named = [Path(os.environ["CMDSTAN"]).expanduser()] if os.environ.get("CMDSTAN") else []
    at_home = map(Toolchain, Path.home().glob(".cmdstan/cmdstan-*"))
    newest_first = [t.cmdstan for t in sorted(at_home, key=lambda t: t.version, reverse=True)]
    prefixes = [Path(p) for p in (sys.prefix, os.environ.get("CONDA_PREFIX")) if p]
    prefixes += [_marker().parent] * _marker().exists()
    in_conda = [path for prefix in prefixes for path in _conda_cmdstans(prefix)]
    return [Toolchain(path.resolve()) for path in [*named, *newest_first, *in_conda]]


def existing_toolchain() -> Toolchain | None:
    return next((toolchain for toolchain in candidates() if not toolchain.fault), None)


def ensure_toolchain() -> Toolchain:
    if found := existing_toolchain():
        return found
    unusable = "".join(f" {t.cmdstan} {t.fault}." for t in candidates())
    advice = (
        "Run `python -m stanglm install` where conda-forge can be reached, set CMDSTAN to a built "
        'CmdStan {}.{} or later, or fit with method="mh", which needs no Stan.'.format(*OLDEST)
    )
    if os.environ.get("STANGLM_OFFLINE", "0") not in ("", "0"):
        raise StanError(
            f"There is no usable CmdStan, and STANGLM_OFFLINE is set.{unusable} {advice}"
        )
    marker = _marker()
    if marker.exists() and not existing_toolchain():  # some of it was deleted
        marker.unlink(missing_ok=True)
    announce(
        f"installing CmdStan {INSTALLED} and its compiler from conda-forge into {marker.parent} "
        f"(once; about 210 MB to download and 1 GB on disk).{unusable}"
    )
    failure = (
        f"CmdStan could not be installed into {marker.parent} (STANGLM_CACHE moves it). {advice}"
    )
    run_worker(
        failure,
        dict(os.environ),
        task="install",
        target=marker,
        lock=cache_folder() / "install.lock",
        spec=f"cmdstan {INSTALLED}.*",
    )
    if found := existing_toolchain():
        return found
    raise StanError(failure)


def announce(message: str) -> None:
    if sys.stderr is not None:  # print would turn to stdout, which may hold the user's results
        print(f"stanglm: {message}", file=sys.stderr, flush=True)


def _marker() -> Path:
    """Written last, when the installation is whole."""
    return cache_folder() / f"cmdstan-{INSTALLED}" / "installed"


def _conda_cmdstans(prefix: Path) -> list[Path]:
    return [
        path for path in (prefix / "bin/cmdstan", prefix / "Library/bin/cmdstan") if path.is_dir()
    ]
