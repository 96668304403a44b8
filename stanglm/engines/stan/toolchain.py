"""Finding a CmdStan that can be used, or installing one into the cache."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from stanglm.engines.stan.platforms import HOST, System
from stanglm.engines.stan.processes import cache_folder, run_worker
from stanglm.errors import StanError

OLDEST = (2, 37)
INSTALLED = "2.39"
BUILD_VARIABLES = re.compile(r"(C|CPP|CXX|LD|MAKE|STANC)FLAGS.*|LDLIBS|STAN_.*|O")
PATIENCE = 60  # seconds, with a download that makes no progress


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    system: System = HOST

    @property
    def version(self) -> tuple[int, ...]:
        makefile = self.cmdstan / "makefile"
        text = makefile.read_text("utf-8") if makefile.is_file() else ""
        found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", text)
        return tuple(map(int, found.groups())) if found else ()

    @property
    def conda_prefix(self) -> Path | None:
        above = (p for p in self.cmdstan.parents if p / self.system.conda_cmdstan == self.cmdstan)
        return next((prefix for prefix in above if (prefix / "conda-meta").is_dir()), None)

    @property
    def main_folder(self) -> Path:
        return self.cmdstan / "src" / "cmdstan"

    @property
    def settings(self) -> str:
        local = self.cmdstan / "make" / "local"
        return local.read_text("utf-8", "replace") if local.exists() else ""

    @property
    def own_folders(self) -> list[Path]:
        """Where the programs that came with it are."""
        prefix = self.conda_prefix
        return [prefix / folder for folder in self.system.conda_programs] if prefix else []

    @property
    def path(self) -> str:
        return os.pathsep.join([*map(str, self.own_folders), os.environ.get("PATH", os.defpath)])

    @property
    def commands(self) -> dict[str, str]:
        """CXX and MAKE: conda's own compiler, or else what the user has chosen or has."""
        own = [p.name for f in self.own_folders for p in f.glob(self.system.conda_compiler)]
        makes = self.system.makes
        return {
            "CXX": own[0] if own else os.environ.get("CXX") or self.system.compiler,
            "MAKE": os.environ.get("MAKE") or next(filter(self.find, makes), makes[0]),
        }

    @property
    def environment(self) -> dict[str, str]:
        """For a build: the user's, less what would change the executable unseen."""
        variables = {k: v for k, v in os.environ.items() if not BUILD_VARIABLES.fullmatch(k)}
        ours = {"CMDSTAN": str(self.cmdstan), "PATH": self.path}
        return variables | ours | self.commands | self.system.prerequisites()

    def find(self, command: str) -> str | None:
        name, suffix = command.split()[0], self.system.suffix
        return shutil.which(name.removesuffix(suffix) + suffix, path=self.path)

    @property
    def compiler(self) -> str | None:
        return self.find(self.commands["CXX"])

    @property
    def libraries(self) -> list[Path]:
        """Of those that must lie beside an executable, the ones that this compiler links to."""
        tbb = self.cmdstan / "stan/lib/stan_math/lib/tbb"
        folders = [tbb, Path(self.compiler or "").parent, *self.own_folders]
        copies = (
            [f / name for f in folders if (f / name).exists()] for name in self.system.libraries
        )
        return [found[0] for found in copies if found]

    @property
    def fault(self) -> str | None:
        """Why it cannot be used. One that is not built would be changed by building it."""
        if not self.version:
            return "is not a CmdStan"
        if self.version < OLDEST:
            return "is older than {}.{}".format(*OLDEST)
        if not any(self.main_folder.glob("main*.o")) or not any(self.cmdstan.glob("bin/stanc*")):
            return "has not been built"
        for variable, command in self.commands.items():
            if not self.find(command):
                return f"needs {command}, which is not on PATH ({variable} names another)"
        return None


def candidates() -> list[Toolchain]:
    """The CmdStans on this machine, in the order of preference."""
    named = [Path(os.environ["CMDSTAN"]).expanduser()] if os.environ.get("CMDSTAN") else []
    at_home = map(Toolchain, Path.home().glob(".cmdstan/cmdstan-*"))
    newest_first = [t.cmdstan for t in sorted(at_home, key=lambda t: t.version, reverse=True)]
    prefixes = [Path(p) for p in (sys.prefix, os.environ.get("CONDA_PREFIX")) if p]
    prefixes += [_marker().parent] * _marker().exists()
    in_conda = [p / HOST.conda_cmdstan for p in prefixes if (p / HOST.conda_cmdstan).is_dir()]
    return [Toolchain(path.resolve(), HOST) for path in [*named, *newest_first, *in_conda]]


def existing_toolchain() -> Toolchain | None:
    return next((toolchain for toolchain in candidates() if not toolchain.fault), None)


def ensure_toolchain(try_again: bool = False) -> Toolchain:
    """An installation that proved useless is repeated only with `try_again`."""
    if found := existing_toolchain():
        return found
    HOST.prerequisites()
    marker = _marker()
    useless = marker.with_name("useless")
    if offline():
        raise StanError(
            _with_advice(
                "There is no usable CmdStan, and none is fetched until STANGLM_OFFLINE is unset."
            )
        )
    if try_again or not useless.exists():
        if marker.exists() and not existing_toolchain():  # some of it was deleted
            marker.unlink(missing_ok=True)
        _install(marker)
        if found := existing_toolchain():
            return found
        useless.touch()
    raise StanError(
        _with_advice(f"CmdStan was installed into {marker.parent}, but cannot be used.")
    )


def offline() -> bool:
    return os.environ.get("STANGLM_OFFLINE", "").lower() not in ("", "0", "false", "no")


def channel() -> str:
    chosen = os.environ.get("STANGLM_CHANNEL") or "conda-forge"
    if chosen == "conda-forge" or "://" in chosen:
        return chosen
    if not Path(chosen).is_dir():  # conda would take it for the name of a stranger's channel
        raise StanError(
            f"STANGLM_CHANNEL must be a URL or a folder, not {without_secrets(chosen)}."
        )
    return Path(chosen).resolve().as_uri()


def without_secrets(address: str) -> str:
    """A URL without its password, conda token or query."""
    return re.sub(r"(?:(?<=//)|^(?!\w+://)).*(?=@)|(?<=/t/)[^/]+|(?<=\?).*", "***", address)


def _install(marker: Path) -> None:
    patience = os.environ.get("STANGLM_TIMEOUT") or str(PATIENCE)
    if not patience.isdecimal() or not int(patience):
        raise StanError(f"STANGLM_TIMEOUT must be 1 or more whole seconds, not {patience!r}.")
    source = without_secrets(channel())
    announce(
        f"installing CmdStan {INSTALLED} and its compiler from {source} into {marker.parent} "
        f"(once; about 210 MB to download and 1 GB on disk).{_unusable()}"
    )
    failure = (
        f"CmdStan could not be installed from {source} into {marker.parent}. STANGLM_CHANNEL "
        "names a mirror, HTTPS_PROXY a proxy and STANGLM_CACHE another folder."
    )
    run_worker(
        _with_advice(failure),
        dict(os.environ),
        task="install",
        target=marker,
        lock=cache_folder() / "install.lock",
        spec=f"cmdstan {INSTALLED}.*",
        channel=channel(),
        patience=int(patience),
    )


def _unusable() -> str:
    return "".join(f" {t.cmdstan} {t.fault}." for t in candidates() if t.fault)


def _with_advice(cause: str) -> str:
    return (
        f"{cause}{_unusable()} With that mended, run `python -m stanglm install`. Or "
        f"set CMDSTAN to a built CmdStan {OLDEST[0]}.{OLDEST[1]} or later, or fit with "
        'method="mh", which needs no Stan.'
    )


def announce(message: str) -> None:
    if sys.stderr is not None:  # print would turn to stdout, which may hold the user's results
        print(f"stanglm: {message}", file=sys.stderr, flush=True)


def _marker() -> Path:
    """Written last, when the installation is whole."""
    return cache_folder() / f"cmdstan-{INSTALLED}" / "installed"
