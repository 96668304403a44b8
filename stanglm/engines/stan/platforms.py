"""What differs between operating systems, and what the processor can run."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from stanglm.errors import StanError


@dataclass(frozen=True)
class System:
    suffix: str = ""  # of an executable
    compiler: str = "g++"
    makes: tuple[str, ...] = ("make",)
    conda_cmdstan: str = "bin/cmdstan"
    conda_programs: tuple[str, ...] = ("bin",)
    conda_compiler: str = "*-conda-*-g++"
    spare_folder: str = "/tmp"  # to build in, where make cannot take the user's own paths
    libraries: tuple[str, ...] = ()  # that an executable finds only if they lie beside it
    sdk_command: tuple[str, ...] = ()  # prints where the system's headers are

    def prerequisites(self) -> dict[str, str]:
        """The variables that lead a compiler to what no package can supply."""
        if not self.sdk_command:
            return {}
        asked = subprocess.run(self.sdk_command, capture_output=True, text=True, check=False)
        if asked.returncode:
            raise StanError(
                "Compiling Stan on macOS needs Apple's Command Line Tools. Run `xcode-select "
                '--install`, or fit with method="mh", which needs no Stan.'
            )
        return {"SDKROOT": os.environ.get("SDKROOT") or asked.stdout.strip()}


SYSTEMS = {
    "Linux": System(),
    "Darwin": System(
        compiler="clang++",
        conda_compiler="*-apple-*-clang++",
        sdk_command=("/usr/bin/xcrun", "--show-sdk-path"),
    ),
    "Windows": System(
        suffix=".exe",
        makes=("make", "mingw32-make"),
        conda_cmdstan="Library/bin/cmdstan",
        conda_programs=("Library/usr/bin", "Library/bin", "Library/mingw-w64/bin"),
        conda_compiler="*-w64-mingw32-g++.exe",
        spare_folder=os.environ.get("PROGRAMDATA", "C:/ProgramData"),
        libraries=("tbb.dll", "libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"),
    ),
}
HOST = SYSTEMS.get(platform.system(), System())


def windowless() -> dict[str, Any]:
    """Options for a child process, which under a program with no console would open a window."""
    if sys.platform == "win32":
        return {"startupinfo": subprocess.STARTUPINFO(dwFlags=subprocess.STARTF_USESHOWWINDOW)}
    return {}


@cache
def has_avx2() -> bool:
    """NumPy asks the processor itself, so its answer holds under emulation too."""
    listed = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*listed.get("baseline", ()), *listed.get("found", ())}
    return "X86_V3" in features or features >= {"AVX2", "FMA3"}
