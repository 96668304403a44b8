"""The cross-check agrees when it should, and can fail."""

from dataclasses import replace

import numpy as np
import pytest

import stanglm
from stanglm import InputError, StanGLMWarning, fit_glm
from stanglm.engines.stan import programs
from stanglm.families.binomial import Binomial
from tests.support import arguments, assert_alike, every_classical_family, simulated, with_outlier
from validation.crosscheck_errors import CODE_FAULTS, FAULTS, verdicts, wrong_mode

CRABS = stanglm.datasets.crabs()
FORMULA = "y ~ width + color"


def test_what_a_crosscheck_holds():
    fit = fit_glm(FORMULA, CRABS, seed=1)
    check = fit.crosscheck()
    assert check.verdict == "agree"
    assert list(check.fits) == list(check.speed.index) == ["nuts", "mh", "gibbs"]
    assert check.table.shape == (2 * 5 * 4, 4)
    row = check.table.loc["gibbs", "width", "95%"]
    assert row["reference"] == pytest.approx(fit.draws()["width"].quantile(0.95))
    assert row["value"] == pytest.approx(check.fits["gibbs"].draws()["width"].quantile(0.95))
    assert row["z"] == pytest.approx((row["value"] - row["reference"]) / row["mcse"])
    assert "ess_per_second" in str(check)
    assert check.table.equals(fit.crosscheck().table)


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_false_alarms_are_rare_and_faults_are_caught():
    runs = [verdicts(seed) for seed in range(12)]
    # At 2.5% and 95%, either bound fails less than once in 300 runs.
    assert sum(run["none"] != "agree" for run in runs) <= 2
    for fault in FAULTS | CODE_FAULTS:
        assert sum(run[fault] == "disagree" for run in runs) >= 9


@every_classical_family
@pytest.mark.parametrize(("terms", "methods"), [("", None), ("+ (1 | g)", "mh")])
def test_every_family_by_every_method(family, terms, methods):
    data = simulated(family, group_sd=0.6)
    fit = fit_glm(
        f"y ~ x + offset(log(t)) {terms}", data, freq_weights="w", seed=1, **arguments(family)
    )
    check = fit.crosscheck(methods)
    assert_alike(check)


def test_a_wrong_stan_program_is_caught(monkeypatch):
    right = programs.load_program("logit_informative")
    code = right.code.replace("_rows(eta, weight);", "_rows(eta, 0.7 * weight);")
    assert code != right.code
    monkeypatch.setattr(programs, "program_for", lambda model: replace(right, code=code))
    assert fit_glm(FORMULA, CRABS, seed=1).crosscheck("mh").verdict == "disagree"


def test_a_fault_in_collapsing_is_caught(monkeypatch):
    right = Binomial.compress

    def forgetful(*arguments):
        rows = right(*arguments)
        return rows._replace(weight=np.sign(rows.weight))

    monkeypatch.setattr(Binomial, "compress", forgetful)
    assert fit_glm(FORMULA, CRABS, seed=1).crosscheck("mh").verdict == "disagree"


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_a_minor_mode_of_a_group_sd_is_caught():
    with wrong_mode():
        fit = fit_glm("y ~ 1 + (1 | g)", with_outlier(12.5), family="gaussian", seed=1)
        assert fit.summary().loc["sd(1|g)", "lower"] > 1
        assert fit.crosscheck("mh").verdict == "disagree"


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_quartiles_stand_in_for_an_sd_that_has_no_error():
    """Under separation the default prior leaves the slope no fourth moment."""
    fit = fit_glm("y ~ x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, draws=4000, seed=1)
    table = fit.crosscheck("mh").table
    assert list(table.loc["mh", "x"].index) == ["5%", "25%", "median", "75%", "95%"]
    assert table["z"].abs().max() < 4


def test_a_short_fit_is_inconclusive():
    with pytest.warns(StanGLMWarning):
        fit = fit_glm(FORMULA, CRABS, draws=60, seed=1)
    check = fit.crosscheck("mh")
    assert check.verdict == "inconclusive"
    assert "more draws" in check.reason


def test_two_fits():
    first = fit_glm("y ~ width + weight", CRABS, seed=1)
    assert_alike(stanglm.crosscheck(first, fit_glm("y ~ weight + width", CRABS, seed=2)))
    assert (
        stanglm.crosscheck(
            first, fit_glm("y ~ width + weight", CRABS, "informative", seed=2)
        ).verdict
        == "disagree"
    )
    with pytest.raises(InputError, match="only one has 'weight'"):
        stanglm.crosscheck(first, fit_glm("y ~ width", CRABS, seed=1))
    with pytest.raises(InputError, match="'mh'"):
        first.crosscheck("metropolis")
