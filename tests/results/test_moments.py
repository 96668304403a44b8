"""A mean or sd that does not exist is NaN, and the median and the interval stand."""

import numpy as np
import pandas as pd
import pytest

import stanglm
from stanglm import Cauchy, InputError, Laplace, Normal, StudentT, fit_glm
from tests.support import arguments, every_classical_family, simulated, table

pytestmark = pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")

CRABS = stanglm.datasets.crabs()
# Level c has no event, and the others have both outcomes.
SEPARATED = pd.DataFrame({"f": np.repeat(list("abc"), 20), "y": [0, 1] * 20 + [0] * 20})


def moments(found):
    """How many exist in each row."""
    assert np.isfinite(found[["median", "lower"]]).all().all()
    assert found["upper"].notna().all()
    if "mcse_mean" in found:
        assert found["mcse_mean"].isna().equals(found["sd"].isna())
    return found[["mean", "sd"]].notna().sum(axis=1).tolist()


def test_a_log_link_with_groups_drawn_from_the_population():
    sprays = table("datasets", "InsectSprays")
    fit = fit_glm("count ~ 1 + (1 | spray)", sprays, family="poisson", seed=1)
    new = {"spray": ["A", "new"]}
    for kind, exist in (("mean", 0), ("outcome", 0), ("linear", 2)):
        assert moments(fit.predict(new, kind=kind, groups="marginal")) == [exist, exist]
        assert moments(fit.predict(new, kind=kind, new_groups="sample")) == [2, exist]
        assert moments(fit.predict(new, kind=kind, groups="zero")) == [2, 2]
    draws = fit.predict_draws(new, groups="marginal")[:, 0]
    assert fit.predict(new, groups="marginal")["median"][0] == pytest.approx(np.median(draws))


@every_classical_family
def test_effects_with_an_integrated_term(family):
    data = simulated(family, group_sd=0.3)
    fit = fit_glm("y ~ x + z + (0 + x | g)", data, draws=100, seed=1, **arguments(family))
    exist = [0 if family.link.name == "log" else 2]
    assert moments(fit.effects("x")) == moments(fit.effects("x", values=[0, 1])) == exist
    assert moments(fit.effects("z")) == moments(fit.effects("x", groups="fitted")) == [2]


@pytest.mark.parametrize(
    ("prior", "plain", "ratio"),
    [
        (None, 2, 0),
        (Normal(0, 2), 2, 2),
        (Cauchy(0, 2), 0, 0),
        (StudentT(2, 0, 2), 1, 0),
        (Laplace(0, 0.4), 2, 2),
        (Laplace(0, 0.7), 2, 1),
        (Laplace(0, 2), 2, 0),
    ],
    ids=str,
)
def test_a_separated_coefficient_has_its_priors_tails(prior, plain, ratio):
    fit = fit_glm("y ~ f", SEPARATED, prior, draws=200, seed=1)
    assert moments(fit.summary()) == [2, 2, plain]
    assert moments(fit.summary(exponentiate=True)) == [2, 2, ratio]
    levels = {"f": list("abc")}
    assert moments(fit.predict(levels, kind="linear")) == [2, 2, plain]
    assert moments(fit.predict(levels)) == [2, 2, 2]
    assert moments(fit.effects("f", contrast="ratio")) == [2, 2]
    assert moments(fit.effects("f", values=["c", "a"], contrast="ratio")) == [ratio]
    assert ("nan: the tails" in str(fit)) == (plain < 2)


def test_collinear_columns_leave_the_fitted_rows_their_moments():
    data = CRABS.assign(again=CRABS.width)
    fit = fit_glm("satell ~ width + again", data, StudentT(3, 0, 1), family="poisson", seed=1)
    assert moments(fit.summary(exponentiate=True)) == [2, 0, 0]
    assert moments(fit.predict({"width": [25, 25], "again": [25, 26]})) == [2, 0]
    assert moments(fit.effects("width")) == [0]


def test_the_prior_alone():
    prior = {"sd(1|color)": Cauchy(0, 1)}
    options = {"family": "poisson", "prior_only": True, "draws": 200, "seed": 1}
    fit = fit_glm("satell ~ width + (1 | color)", CRABS, prior, **options)
    assert moments(fit.summary(group_effects=True)) == [2, 2] + [0] * 5
    assert moments(fit.predict(CRABS[:1])) == [0]
    assert moments(fit.predict(CRABS[:1], groups="zero")) == [2]
    assert moments(fit.check().loc[["share of zeros", "maximum"]]) == [2, 0]
    assert fit.check()["p_value"].notna().all()
    fitted = fit_glm(
        "satell ~ width + (1 | color)", CRABS, prior, **options | {"prior_only": False}
    )
    assert set(moments(fitted.summary(exponentiate=True, group_effects=True))) == {2}


def test_a_ratio_to_a_mean_that_may_be_zero():
    data = {"d": [0, 0, 0, 1, 1, 1] * 4, "y": np.array([-1, 0, 1, 4, 5, 6] * 4)}
    fit = fit_glm("y ~ d", data, family="gaussian", seed=1)
    assert moments(fit.effects("d", contrast="ratio")) == [0]
    assert moments(fit.effects("d", values=[1, 0], contrast="ratio")) == [2]


@every_classical_family
def test_only_ratios_are_exponentiated(family):
    fit = fit_glm("y ~ x", simulated(family), draws=100, seed=1, **arguments(family))
    if family.link.name in ("probit", "identity"):
        with pytest.raises(InputError, match=f'{family.link.name} link.*contrast="ratio"'):
            fit.summary(exponentiate=True)
    else:
        assert moments(fit.summary(exponentiate=True))[:2] == [2, 2]


def test_the_printed_fit_leads_with_the_median():
    fit = fit_glm("y ~ 1", {"y": [1.0, 2, 4, 3]}, family="gaussian", seed=1)
    first = {line.split()[0]: line.split()[1] for line in str(fit).splitlines() if line}
    assert "median" in first
    assert float(first["sigma"]) == pytest.approx(fit.draws()["sigma"].median(), abs=0.005)
