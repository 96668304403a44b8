"""ArviZ's own functions, on the container as it comes."""

from functools import cache

import arviz
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pytest
from arviz_base import convert_to_datatree
from scipy import special

import stanglm
from stanglm import fit_glm

CRABS = stanglm.datasets.crabs()
IS_OLD = arviz.__version__.startswith("0.")
MODELS = {
    "y": ("y ~ width + (1 | color)", "binomial"),
    "satell": ("satell ~ width + color", "negative_binomial"),
    "weight": ("weight ~ width", "gamma"),
}


@cache
def fitted(name):
    fit = fit_glm(MODELS[name][0], CRABS, family=MODELS[name][1], seed=1)
    return fit, fit.to_arviz(log_likelihood=True, posterior_predictive=True)


@pytest.mark.filterwarnings("ignore:.*(binary|discrete)")
@pytest.mark.parametrize("name", MODELS)
def test_its_functions_run_and_agree(name):
    fit, container = fitted(name)
    assert container.observed_data[name].dtype.kind == ("f" if name == "weight" else "i")
    assert container.posterior_predictive[name].dtype == container.observed_data[name].dtype
    np.testing.assert_array_equal(container.observed_data[name], CRABS[name])
    np.testing.assert_array_equal(container.constant_data["width"], CRABS.width)
    tree = convert_to_datatree(container)
    theirs = arviz_stats.psense_summary(tree, ["coefficients"], round_to=9)
    ours = fit.sensitivity()[: len(theirs)]
    np.testing.assert_allclose(theirs.iloc[:, :2], ours.iloc[:, :2], rtol=0.01)
    arviz.plot_energy(container)
    if IS_OLD:
        assert arviz.bfmi(container).min() == pytest.approx(fit.diagnostics.min_bfmi, rel=0.01)
        assert arviz.loo(container).elpd_loo == pytest.approx(fit.loo().elpd, abs=0.05)
        arviz.plot_ppc(container, num_pp_samples=5)
        arviz.plot_loo_pit(container, name)
        arviz.psens(container, component="prior")
    else:
        assert arviz.loo(container).elpd == pytest.approx(fit.loo().elpd, abs=0.05)
        arviz.plot_psense_dist(container, var_names="coefficients")
        arviz.plot_ppc_dist(container, num_samples=5)
        arviz.plot_loo_pit(container)
    plt.close("all")


def test_loo_pit_is_the_residual_of_a_continuous_outcome():
    fit, container = fitted("weight")
    theirs = arviz_stats.loo_pit(convert_to_datatree(container))["weight"]
    # ArviZ counts simulated outcomes, of which 4,000 leave this error.
    assert np.abs(theirs - special.ndtr(fit.residuals().to_numpy())).max() < 4 * 0.5 / 4000**0.5


def test_the_statistics_of_a_saved_fit_and_the_container_as_a_file(tmp_path):
    fit, container = fitted("y")
    fit.save(tmp_path / "fit.nc")
    statistics = stanglm.load(tmp_path / "fit.nc").to_arviz().sample_stats
    assert {"energy", "lp", "tree_depth", "n_steps", "diverging"} < set(statistics)
    assert statistics.equals(fit.to_arviz().sample_stats)
    assert (statistics["energy"] >= -statistics["lp"]).all()
    container.to_netcdf(tmp_path / "arviz.nc", engine="h5netcdf")


def test_the_prior_alone_is_the_prior():
    fit = fit_glm("y ~ width", CRABS, prior_only=True, seed=1)
    tree = convert_to_datatree(fit.to_arviz(posterior_predictive=True))
    assert {"prior", "prior_predictive", "observed_data"} < set(tree)
    assert "posterior" not in tree


@pytest.mark.parametrize(("response", "name"), [("draw", "draw_"), ("I(weight/2)", "I(weight_2)")])
def test_names_that_a_container_cannot_hold(response, name):
    data = CRABS.assign(draw=CRABS.weight, observation=CRABS.width, w=2)
    fit = fit_glm(f"{response} ~ observation", data, family="gaussian", freq_weights="w", seed=1)
    assert list(fit.to_arviz().constant_data)[-2:] == ["observation_", "w"]
    container = fit.to_arviz(log_likelihood=True)
    assert container.observed_data[name].shape == container.constant_data["observation_"].shape
