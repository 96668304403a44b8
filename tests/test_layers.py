"""The shape of the package, as docs/architecture.md describes it."""

import ast
import graphlib
from collections import Counter

from tests.support import ROOT

ORDER = [
    *("errors", "limits", "datasets", "common", "formula", "priors", "families", "terms", "model"),
    *("precondition", "samplers", "engines", "results", "map_fit"),
    *("fit_estimates", "fit_plots", "glm_fit", "fitting", "__init__", "__main__"),
]
STRANGERS = {"terms": {"families"}, "samplers": {"model", "precondition"}, "families": {"terms"}}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in (ROOT / "stanglm").rglob("*.py")
}


def imported(path):
    """The package's modules that a file imports, at its top or within a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("stanglm"):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                names = inner, f"{inner}.__init__", node.module, f"{node.module}.__init__"
                yield next(name for name in names if name in FILES)


IMPORTS = {name: set(imported(path)) for name, path in FILES.items()}


def test_each_layer_imports_only_those_before_it():
    for name, others in IMPORTS.items():
        layer, used = name.split(".")[1], {other.split(".")[1] for other in others}
        assert used <= set(ORDER[: ORDER.index(layer) + 1]) - STRANGERS.get(layer, set()), name


def test_no_imports_go_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_no_two_files_share_a_name():
    counts = Counter(path.name for path in FILES.values())
    assert [name for name, count in counts.items() if count > 1] == ["__init__.py"]
