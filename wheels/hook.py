"""The build hook that puts every program, compiled, into a wheel. `make wheel` turns it on."""

import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

INSIDE = "stanglm/executables"
MATH = "stan/lib/stan_math"
LICENCES = {  # within CmdStan
    "cmdstan.txt": "LICENSE",
    "stan.txt": "stan/LICENSE.md",
    "stan-math.txt": f"{MATH}/LICENSE.md",
    "boost.txt": f"{MATH}/licenses/boost-license.txt",
    "eigen.txt": f"{MATH}/lib/eigen_*/COPYING.MPL2",
    "eigen-apache.txt": f"{MATH}/lib/eigen_*/COPYING.APACHE",
    "eigen-bsd.txt": f"{MATH}/lib/eigen_*/COPYING.BSD",
    "eigen-minpack.txt": f"{MATH}/lib/eigen_*/COPYING.MINPACK",
    "gpl-3.txt": f"{MATH}/lib/eigen_*/COPYING.GPL",
    "sundials.txt": f"{MATH}/lib/sundials_*/LICENSE",
    "tbb.txt": f"{MATH}/lib/tbb_*/LICENSE",
}


class Executables(BuildHookInterface):
    def initialize(self, version, build_data):
        sys.path.insert(0, self.root)
        from stanglm.engines.stan import executables, programs
        from stanglm.engines.stan.toolchain import ensure_toolchain

        toolchain, files = ensure_toolchain(), {}
        every = [programs.load_program(name) for name in programs.program_names()]
        changes = own_runtime(toolchain) if sys.platform == "linux" else {}
        if sys.platform == "darwin":  # room for the paths that delocate writes
            changes = {"variables": {"LDFLAGS_OPTIM": "-Wl,-headerpad_max_install_names"}}
        for kind in executables.buildable(toolchain, executables.BUILDS):
            built = executables.build_all(every, toolchain, replace(kind, **changes))
            for path in [*built, *(built[0].with_name(p.name) for p in toolchain.libraries)]:
                files[path] = f"{INSIDE}/{kind.name}/{path.name}"
        for name in ("NOTICE", "gcc-exception.txt"):
            files[Path(self.root, "wheels", name)] = f"{INSIDE}/licences/{name}"
        for name, pattern in LICENCES.items():
            files[next(toolchain.cmdstan.glob(pattern))] = f"{INSIDE}/licences/{name}"
        build_data["force_include"] |= {str(path): inside for path, inside in files.items()}
        build_data["pure_python"] = False
        system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{system}"


def own_runtime(toolchain):
    """Builds CmdStan's own copy of TBB, and a main.o to match, with libstdc++ linked in.

    conda-forge's TBB needs a newer libstdc++ than manylinux allows.
    """
    from stanglm.engines.stan.executables import PORTABLE, digest, make_options
    from stanglm.engines.stan.processes import cache_folder

    tbb = next(toolchain.cmdstan.glob(f"{MATH}/lib/tbb_*"))
    folder = cache_folder() / "runtime" / digest(toolchain.cmdstan, toolchain.version)
    variables = {
        **dict.fromkeys(("TBB_LIB", "TBB_INC", "TBB_INTERFACE_NEW", "LDLIBS_TBB"), ""),
        "TBB_BIN": str(folder / "tbb"),
        "TBB_RELATIVE_PATH": str(tbb),
        "CXXFLAGS_TBB": f"-I {tbb / 'include'}",
        "LDFLAGS_OPTIM_TBB": "-static-libstdc++ -static-libgcc -s",
    }
    if not (folder / "main.o").exists() or not (folder / "tbb" / "libtbb.so.2").exists():
        folder.mkdir(parents=True, exist_ok=True)
        main = shutil.copy(toolchain.main_folder / "main.cpp", folder)
        options = {**make_options(toolchain, PORTABLE), **variables, "CMDSTAN_MAIN": main}
        settings = [f"{name}={value}" for name, value in options.items()]
        command = ["make", "-s", "-j2", *settings, folder / "main.o", folder / "tbb/libtbb.so.2"]
        subprocess.run(command, cwd=toolchain.cmdstan, env=toolchain.environment, check=True)
    return {"variables": variables, "main_folder": folder}
