"""Install conda-forge packages into a folder: python conda_install.py FOLDER SPEC...

CONDA_SUBDIR, such as win-64, asks for those of another system.
"""

import asyncio
import os
import sys

import rattler

from stanglm.engines.stan.toolchain import channel


async def install(folder, *specs):
    other = os.environ.get("CONDA_SUBDIR")
    system = rattler.Subdir(other) if other else rattler.Subdir.current()
    records = await rattler.solve(
        [channel()],
        specs,
        platforms=[system, "noarch"],
        virtual_packages=None if other else rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, platform=system, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
