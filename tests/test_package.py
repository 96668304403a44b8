"""The wheel that the sdist makes, the code in the manual, and the examples."""

import re
import subprocess
import sys

import pytest

import stanglm
from tests.support import ROOT, run_python, sparrows_path


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


STRICT = "import warnings; warnings.simplefilter('error', stanglm.StanGLMWarning)\n"
PAGES = [page for page in [*sorted(ROOT.glob("docs/*.md")), ROOT / "CHANGELOG.md"] if code_of(page)]
EXAMPLES = {
    "ab_test": "Lift of B over A",
    "crabs": r"width +0\.4\d+ +0\.0\d+ +0\.468 +0\.468",
    "curves": r"freedom 12\.\d for s\(times\)",
    "difference_in_differences": r"median +1\.1[5-7]",
    "many_predictors": r"Ineq +0\.00[345]",
    "many_zeros": r"hurdle_negative_binomial .*\nzero_inflated_poisson",
    "meta_analysis": r"Intercept +-0\.7",
    "mixed_model": r"Days: slope +10\.[5-8]",
    "outliers": r"df +[12]\.",
    "overdispersion": r"negative_binomial .*\npoisson",
    "poststratification": r"QC +0\.1[01]",
    "proportions": r"share at 1 +0\.211 +0\.21",
    "ratings": r"temp\[T.warm\] +(2\.[89]|3\.[01])",
    "risk_ratio": "smoke: 1 / 0",
    "sparrows": r"13\.7 cm: 0\.7[01]",
    "survival": r"female +365\.0 +0\.5[345]",
    "three_samplers": "Cross-check: agree",
    "tobit": "451 censored",
    "truncated_normal": "hit_and_run",
    "votes": r"Europe: 11 - 1 Conservative +0\.(4[89]|5)",
}


def test_the_wheel_runs_the_readme_from_a_read_only_folder_elsewhere(tmp_path):
    site = tmp_path / "site"
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run(
        [*python, "pip", "install", "--no-deps", "--no-compile", "--target", site, wheel],
        check=True,
    )
    before = sorted(site.rglob("*"))
    assert site / "stanglm" / "py.typed" in before
    for path in before:
        path.chmod(0o555)
    assert site / "stanglm" / "executables" not in before
    code = f"{STRICT}{code_of(ROOT / 'README.md')}\nprint(stanglm.engines.stan.programs.FOLDER)"
    printed = run_python(code, tmp_path, PYTHONPATH=site, PYTHONDONTWRITEBYTECODE=1)
    assert "Cross-check: agree" in printed
    assert str(site / "stanglm" / "stan_models") in printed
    assert sorted(site.rglob("*")) == before


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: stanglm\.(\S+)", (ROOT / "docs" / "api.md").read_text(), re.M)
    expected = {*stanglm.__all__, *(f"samplers.{name}" for name in stanglm.samplers.__all__)}
    assert {*listed} == expected - {"samplers", "datasets"} | {"datasets.crabs"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_code_runs_without_a_warning(page, tmp_path):
    assert run_python(f"{STRICT}{code_of(page)}\nprint('finished')", tmp_path).endswith(
        "finished\n"
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path, tmp_path):
    arguments = [str(path), *([str(sparrows_path())] if path.stem == "sparrows" else [])]
    code = f"{STRICT}import runpy; sys.argv = {arguments}; runpy.run_path(sys.argv[0])"
    assert re.search(EXAMPLES[path.stem], run_python(code, tmp_path))
    for picture in re.findall(r'savefig\(\s*"(.*?)"', path.read_text()):
        assert (tmp_path / picture).stat().st_size > 5000
