"""Install conda-forge packages into a folder: python conda_install.py FOLDER SPEC..."""

import asyncio
import sys

import rattler


async def install(folder, *specs):
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
