"""The density, distribution, moments, draws and derivatives of every outcome, against SciPy."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import integrate, special, stats

from stanglm.families import FAMILIES, find_family
from stanglm.families.family import moved
from stanglm.precondition.mixture import find_modes
from tests.outcomes import every_outcome, table_for
from tests.support import CLASSICAL, model_of, outcomes
from validation.laws import OUTCOMES, Outcome, law, log_density

PLAIN = [o for o in OUTCOMES.values() if o.options.keys() <= {"trials"}]
PLAIN += [Outcome(f.name, f.link.name, tuple(f.with_formulas)) for f in CLASSICAL]
every_law = pytest.mark.parametrize("outcome", PLAIN, ids=lambda o: f"{o.family}-{o.link}")
VALUES = {"zero": 0.2, "dispersion": 0.3, "sigma": 0.6, "shape": 1.7, "df": 4.5, "cuts": [-1, 0.5]}


def both(outcome, eta, trials=1, **changes):
    """Our family with its predictors, and SciPy's law."""
    family, values = find_family(outcome.family, outcome.link), VALUES | changes
    family, values["others"] = family.with_levels(("a", "b", "c")), [0.3 - eta, 0 * eta]
    further = [
        np.atleast_1d(p.link.forward(np.array(values[p.name])))
        for p in family.further
        if p.name in values
    ]
    further += [np.full(1, cut) for cut in values["cuts"]] if family.n_cuts else []
    etas = [eta, *(values["others"] if outcome.family == "categorical" else further)]
    return family, etas, law(outcome.family, outcome.link, eta, trials, **values)


def trials_of(outcome):
    return 7 if "binomial" in outcome.family and "negative" not in outcome.family else 1


def test_every_family_has_a_twin():
    assert {(f.name, f.link.name) for f in FAMILIES} == {(o.family, o.link) for o in PLAIN}


@every_law
@pytest.mark.parametrize("factor", [1, np.linspace(0.3, 2, 200)], ids=["one", "varying"])
def test_density_and_distribution(outcome, factor):
    changes = {name: VALUES[name] * factor for name in outcome.parameters}
    family, etas, twin = both(outcome, np.linspace(-2, 1.5, 200), trials_of(outcome), **changes)
    y = twin.rvs(random_state=np.random.default_rng(0)).astype(float)
    rows = outcomes(y, float(trials_of(outcome)))
    np.testing.assert_allclose(family.log_likelihood(rows, etas), log_density(twin, y), atol=1e-9)
    np.testing.assert_allclose(
        np.exp(family.log_tails(rows, etas)), [twin.cdf(y), twin.sf(y)], atol=1e-10
    )


@every_law
@pytest.mark.parametrize("eta", [-25.0, 25.0])
def test_far_tails(outcome, eta):
    """An ordinary outcome, under a predictor that makes it all but impossible."""
    eta = eta / 5 if outcome.link in ("log", "cloglog") or "beta" in outcome.family else eta
    family, etas, twin = both(outcome, np.array([eta]), trials_of(outcome), shape=1.1)
    y = np.array([0.3 if family.link.growth == "bounded" and not family.discrete else 1.0])
    if outcome.family == "binomial":  # SciPy is given the chance, which would round to 1
        etas, twin = [-np.abs(etas[0])], both(outcome, -np.abs(etas[0]), 7)[2]
    rows = outcomes(y, float(trials_of(outcome)))
    np.testing.assert_allclose(family.log_likelihood(rows, etas), log_density(twin, y), rtol=1e-7)
    found, expected = np.exp(family.log_tails(rows, etas)), [twin.cdf(y), twin.sf(y)]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize(
    ("name", "link", "y", "etas", "upper"),
    [
        ("weibull", "log", 1e4, [0, np.log(2)], -1e8),
        ("lognormal", "log", np.exp(100), [0, 0], special.log_ndtr(-100)),
        ("gamma", "log", 1e4, [0, -np.log(2)], -2e4 + np.log(2e4 + 1)),
        ("student_t", "identity", 1e100, [0, 0, 0], np.log(0.5e-200)),
        ("ordinal", "logit", 1, [-900, -1, 1], -901),
        ("ordinal", "probit", 1, [-50, -1, 1], special.log_ndtr(-51)),
    ],
)
def test_tails_past_what_a_probability_can_hold(name, link, y, etas, upper):
    family = find_family(name, link).with_levels(("a", "b", "c"))
    found = family.log_tails(outcomes(np.array([y])), list(np.array(etas, float)[:, None]))[1]
    assert found == pytest.approx(upper, rel=1e-9)


@pytest.mark.parametrize("dispersion", [1e-6, 1e-3, 0.1, 10])
def test_the_beta_binomials_tails_with_many_trials(dispersion):
    y = np.array([0, 3, 500, 1400, 1500, 1650, 2500, 4999, 5000.0])
    etas = [np.array([special.logit(0.3)]), np.log([dispersion])]
    found = np.exp(find_family("beta_binomial", None).log_tails(outcomes(y, 5000.0), etas))
    counts = np.arange(5001)[:, None]
    chances = stats.betabinom.pmf(counts, 5000, 0.3 / dispersion, 0.7 / dispersion)
    expected = np.sum([chances * (counts <= y), chances * (counts > y)], axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-14)


def test_limits_of_the_further_parameters():
    one, rows = np.ones(1), outcomes(np.array([3.0]), 10.0)
    found = find_family("beta_binomial", None).log_likelihood(rows, [0.2 * one, -40 * one])
    assert found == pytest.approx(stats.binom.logpmf(3, 10, special.expit(0.2)), abs=1e-10)
    found = find_family("student_t", None).log_likelihood(rows, [one, 0 * one, 40 * one])
    assert found == pytest.approx(stats.norm.logpdf(2), abs=1e-10)
    found = find_family("hurdle_poisson", None).log_likelihood(rows, [-40 * one, 0 * one])
    assert found == pytest.approx(np.log(0.5 / 6) - 80, abs=1e-10)


@every_law
@pytest.mark.parametrize("eta", [-3.0, 0.4])
def test_moments_and_draws(outcome, eta):
    trials, count = trials_of(outcome), 20_000
    family, etas, twin = both(outcome, np.array([eta]), trials)
    least = -np.inf if outcome.link == "identity" else 0

    def tail_sum(weight):
        """E[g(y)] from g' and the distribution function."""
        if family.discrete:
            return sum(weight(k + 0.5) * twin.sf(k)[0] for k in range(300))
        top = 1 if outcome.link == "logit" else np.inf
        above = integrate.quad(lambda y: weight(y) * twin.sf(y)[0], 0, top)[0]
        return above - integrate.quad(lambda y: weight(y) * twin.cdf(y)[0], least, 0)[0]

    mean = tail_sum(lambda y: 1)
    assert trials * family.mean(etas) == pytest.approx(mean, rel=1e-5)
    assert family.variance(etas, trials) == pytest.approx(
        tail_sum(lambda y: 2 * y) - mean**2, rel=1e-4
    )

    many = both(outcome, np.full(count, eta), trials)[1]
    drawn = family.simulate(np.random.default_rng(0), many, trials)
    for y in np.unique(np.quantile(drawn, [0.02, 0.3, 0.6, 0.9, 0.99], method="lower")):
        chance = twin.cdf(y)[0]
        assert (
            abs(np.mean(drawn <= y) - chance)
            <= 4 * np.sqrt(abs(chance * (1 - chance)) / count) + 1 / count
        )


@every_outcome
def test_scores_and_weights(outcome):
    """The weights must be positive, and add up to about the curvature where the model is right."""
    data = table_for(outcome, 4000)
    model = model_of("y ~ x + f + offset(log(t))", data, **outcome.arguments)

    family, rows = model.family, model.observations
    eta = [each[0] for each in model.linear(find_modes(model).modes[0].centre, model.observed)]
    places = range(len(eta))
    scores, weights = family.derivatives(rows, eta, places)

    def slope(at, k):
        return (
            family.log_kernel(rows, moved(at, k, 1e-4))
            - family.log_kernel(rows, moved(at, k, -1e-4))
        ) / 2e-4

    matrices = np.zeros((len(rows), len(eta), len(eta)))
    for a, b in combinations_with_replacement(places, 2):
        np.testing.assert_allclose(scores[a], slope(eta, a), rtol=1e-4, atol=1e-4)
        if (a, b) in weights:
            matrices[:, a, b] = matrices[:, b, a] = weights[a, b]
            bend = (slope(moved(eta, b, -1e-3), a) - slope(moved(eta, b, 1e-3), a)) / 2e-3
            assert weights[a, b] @ rows.copies == pytest.approx(bend @ rows.copies, rel=0.1)
    assert np.linalg.eigvalsh(matrices).min() > -1e-9
