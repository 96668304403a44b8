"""stanc's format and pedantic checks on every program and function file."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from stanglm.engines.stan.programs import FOLDER
from stanglm.engines.stan.toolchain import ensure_toolchain

# stanc cannot see a prior that reaches a parameter through a change of variables given as data.
FALSE_POSITIVE = re.compile(r"The parameter [bzte] has no priors")
STANC = ensure_toolchain().cmdstan / "bin" / "stanc"


def stanc(path, *options):
    command = [STANC, f"--include-paths={FOLDER}", *options, path]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def faults(scratch):
    # The function files call each other, so they are formatted as one.
    functions = scratch / "functions.stanfunctions"
    parts = [path.read_text().strip() for path in sorted(FOLDER.glob("functions/*"))]
    functions.write_text("\n\n".join(parts))
    # The blocks that several programs share are formatted behind the functions that they call.
    shared = scratch / "parts.stan"
    head = (FOLDER / "glm.stan").read_text().partition("#include parts/")[0]
    shared.write_text(head + (FOLDER / "parts" / "any_terms.stan").read_text())
    for path in [functions, shared, *FOLDER.glob("*.stan")]:
        formatted = stanc(path, "--auto-format", "--max-line-length=100").stdout
        if formatted.strip() != path.read_text().strip():
            yield f"{path.name} differs from stanc --auto-format --max-line-length=100"
    for path in FOLDER.glob("*.stan"):
        said = stanc(path, "--warn-pedantic", f"--o={scratch / 'program.hpp'}").stderr
        yield from (
            w
            for w in re.split(r"(?=^Warning)", said, flags=re.M)
            if w.strip() and not FALSE_POSITIVE.search(w)
        )


with tempfile.TemporaryDirectory() as folder:
    sys.exit("\n".join(faults(Path(folder))) or 0)
