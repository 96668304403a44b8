"""What differs between systems, on folders laid out as conda-forge and RTools lay them out."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest

from stanglm import StanError
from stanglm.engines.stan import executables, platforms, toolchain
from stanglm.engines.stan.platforms import SYSTEMS
from stanglm.engines.stan.worker import plain_folder

CONDA = {  # CmdStan, the compiler, make, and any libraries that an executable needs beside it
    "Linux": ["bin/cmdstan", "bin/x86_64-conda-linux-gnu-g++", "bin/make"],
    "Darwin": ["bin/cmdstan", "bin/arm64-apple-darwin20.0.0-clang++", "bin/make"],
    "Windows": [
        "Library/bin/cmdstan",
        "Library/bin/x86_64-w64-mingw32-g++.exe",
        "Library/usr/bin/make.exe",
        "Library/bin/cmdstan/stan/lib/stan_math/lib/tbb/tbb.dll",
        "Library/bin/libstdc++-6.dll",
        "Library/bin/libgcc_s_seh-1.dll",
        "Library/bin/libwinpthread-1.dll",
    ],
}
WITH_SDK = (sys.executable, "-c", "print('/sdk')")
WITHOUT_SDK = (sys.executable, "-c", "raise SystemExit(1)")


def lay_out(folder, cmdstan, *programs):
    for name in (f"{cmdstan}/bin/stanc", f"{cmdstan}/src/cmdstan/main.o", *programs):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch(0o755)
    (folder / cmdstan / "makefile").write_text("CMDSTAN_VERSION := 2.39.0\n")
    (folder / cmdstan / "make").mkdir()


@pytest.mark.parametrize("name", SYSTEMS)
def test_what_was_installed_is_found_and_used(name, bare_machine, monkeypatch):
    if os.name == "nt" and name != "Windows":
        pytest.skip("Windows takes no file without a suffix for a program")
    cache = (bare_machine / "Ana María").resolve()
    prefix, system = cache / "cmdstan-2.39", SYSTEMS[name]
    cmdstan, compiler, make, *libraries = (prefix / path for path in CONDA[name])
    lay_out(prefix, *CONDA[name], "conda-meta/history", "installed", "Library/bin/tbb.dll")
    (cmdstan / "make/local").write_text("" if name == "Windows" else "TBB_INC=include")
    system = replace(system, sdk_command=system.sdk_command and WITH_SDK)
    monkeypatch.setattr(toolchain, "HOST", system)
    for variable, value in {"STANGLM_CACHE": cache, "PATH": bare_machine, "CXX": "cl"}.items():
        monkeypatch.setenv(variable, str(value))

    found = toolchain.ensure_toolchain()
    environment = found.environment
    assert (found.cmdstan, found.libraries) == (cmdstan, libraries)
    assert (found.compiler, found.find(environment["MAKE"])) == (str(compiler), str(make))
    assert environment["CXX"] == compiler.name
    assert {str(compiler.parent), str(make.parent)} <= {*environment["PATH"].split(os.pathsep)}
    assert environment.get("SDKROOT") == ("/sdk" if name == "Darwin" else None)
    # On Windows CmdStan uses its own TBB, whose headers that flag would hide.
    options = executables.make_options(found, executables.PORTABLE)
    assert ("CXXFLAGS_TBB" in options) == (name != "Windows")


@pytest.mark.parametrize("make", ["make", "mingw32-make"])
def test_rtools(make, bare_machine, monkeypatch):
    lay_out(bare_machine, "cmdstan", "rtools/g++.exe")
    monkeypatch.setenv("PATH", str(bare_machine / "rtools"))
    own = toolchain.Toolchain(bare_machine / "cmdstan", SYSTEMS["Windows"])
    assert own.fault == "needs make, which is not on PATH (MAKE names another)"
    (bare_machine / "rtools" / f"{make}.exe").touch(0o755)
    assert own.fault is None
    assert own.environment["MAKE"] == make


def test_a_mac_without_apples_tools_is_told_before_any_download(bare_machine, monkeypatch):
    monkeypatch.delenv("STANGLM_OFFLINE")
    monkeypatch.setattr(toolchain, "HOST", replace(SYSTEMS["Darwin"], sdk_command=WITHOUT_SDK))
    monkeypatch.setattr(toolchain, "run_worker", None)
    with pytest.raises(StanError, match="`xcode-select --install`"):
        toolchain.ensure_toolchain()


def test_a_build_avoids_a_user_name_that_make_cannot_take():
    spare = platforms.HOST.spare_folder
    assert plain_folder("/Users/Ana Lee", "/Users/María", spare) == os.path.realpath(spare)
    assert os.access(spare, os.W_OK)
    with pytest.raises(OSError, match="STANGLM_CACHE"):
        plain_folder("/Users/Ana Lee")


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({"baseline": ["SSE2"], "found": ["AVX", "FMA3", "AVX2"]}, True),
        ({"baseline": ["SSE2"], "found": ["AVX", "FMA3"], "not found": ["AVX2"]}, False),
        ({"baseline": ["X86_V2"], "found": ["X86_V3"]}, True),
        ({"baseline": ["X86_V2"], "not found": ["X86_V3"]}, False),
        ({"baseline": ["NEON", "ASIMD"]}, False),
    ],
)
def test_numpys_names_for_avx2(listed, expected, monkeypatch):
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": listed})
    assert platforms.has_avx2.__wrapped__() == expected
