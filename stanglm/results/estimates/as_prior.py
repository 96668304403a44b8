"""Distributions fitted to the draws, as the prior of a later fit."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import linalg, optimize, stats

from stanglm.common.arrays import Array
from stanglm.common.views import View, Viewed
from stanglm.engines.diagnostics import Diagnostics
from stanglm.errors import InputError
from stanglm.model.carried import Carried, Origin
from stanglm.priors.distributions import LKJ, Beta, Distribution, Gamma, Normal, Stated
from stanglm.results.posterior import Posterior
from stanglm.terms.constant import Constant
from stanglm.terms.scalar import Scalar

CHANCES = np.array([0.025, 0.1, 0.5, 0.9, 0.975])
MISFIT = 0.3  # the most by which one of those quantiles may be missed, in sds
# Ignoring a correlation r moves the next posterior by about r / 2 of its sd. Above the first, a
# parameter of the family joins the coefficients. A group's sd cannot, and is refused at the second.
JOINED, DEPENDENCE = 0.1, 0.3
DRAWS_EACH = 25  # effective ones for each coefficient, behind their covariance


class FittedPrior(Viewed, dict[str, Stated]):
    """A `prior=` by parameter."""

    def _view(self) -> View:
        rows = {}
        for name, prior in self.items():
            if isinstance(prior, Carried):
                k = prior.names.index(name)
                scale = " on its link's scale" * (name in prior.origin.family.with_formulas)
                rows[name] = f"{Normal(prior.mean[k], prior.cov[k, k] ** 0.5)}{scale}, joint"
            else:
                rows[name] = str(prior)
        return View({"Prior": "fitted to a posterior"}, pd.DataFrame({"prior": rows}))


def as_prior(posterior: Posterior, diagnostics: Diagnostics) -> FittedPrior:
    posterior.require_data("as_prior()")
    model, layout = posterior.model, posterior.model.layout
    if model.n_dense or model.horseshoes:
        _refuse("a smooth or a horseshoe is far from normal, and has no prior of fixed form")
    alone = [term for term in model.terms if isinstance(term, Constant | Scalar)]
    further = [term.parameter for term in alone if "cut" not in term.sets]
    joint = [name for name in layout.blocks.coefficients if name not in further]
    needed = max(400, DRAWS_EACH * len(joint))
    if not diagnostics.ok or diagnostics.min_ess < needed:
        raise InputError(
            f"as_prior() needs sound draws, of which {needed:,} are effective, and this fit has "
            f"{diagnostics.min_ess:,.0f}. {' '.join(diagnostics.problems) or 'Ask for more draws.'}"
        )
    draws = pd.DataFrame(posterior.flat[:, : layout.n_main], columns=layout.names[: layout.n_main])
    chance, linked = 1 / np.sqrt(diagnostics.min_ess), draws.copy()
    for name in further:
        linked[name] = model.family.parameters[name].link.forward(draws[name].to_numpy())
    ties = _dependence(linked[joint + further], chance)
    joint += [name for name in further if ties[name] > JOINED]
    draws[joint] = linked[joint]
    allowed, mean = MISFIT + 8 * chance, draws[joint].mean()  # three Monte Carlo errors more
    try:
        carried = Carried(mean, draws[joint].cov(), Origin.of(posterior.design, model.family))
    except InputError:
        _refuse("the coefficients are all but collinear. Centre and scale the predictors")
    white = linalg.solve_triangular(carried.cholesky, (draws[joint] - mean).T, lower=True)
    found = FittedPrior(dict.fromkeys(joint, carried))
    for name, given_others in zip(joint, white, strict=True):
        for own in (stats.zscore(draws[name]), given_others):
            _require_close(name, "normal", _misfit(own, stats.norm()), allowed)
    for name in (n for n in layout.blocks.coefficients + layout.blocks.scales if n not in joint):
        candidates = _candidates(own := draws[name].to_numpy(), name not in layout.blocks.scales)
        found[name], law = max(candidates, key=lambda pair: pair[1].logpdf(own).sum())
        _require_close(name, str(found[name]), _misfit(own, law), allowed)
    for term in (term for term in model.groups if term.names.correlations):
        names = term.names.correlations
        shape = max((1 / np.mean(draws[names].to_numpy() ** 2) - 1) / 2, term.shape[0] / 2 - 0.9)
        found |= dict.fromkeys(names, LKJ(shape + 1 - term.shape[0] / 2))
        for name in names:
            misfit = _misfit(draws[name], stats.beta(shape, shape, -1, 2))
            _require_close(name, "an LKJ, which is centred at zero", misfit, allowed)
    for name, tie in _dependence(draws, chance).items():
        if name not in joint and tie > DEPENDENCE:
            _refuse(
                f"{name!r} has a correlation of {tie:.2f} with the other parameters, which a prior "
                "of its own would lose"
            )
    return found


def _candidates(draws: Array, is_scalar: bool) -> Iterator[tuple[Distribution, Any]]:
    """Each with its twin in SciPy."""
    mean, variance = draws.mean(), draws.var()
    if is_scalar and draws.max() <= 1:
        size = mean * (1 - mean) / variance - 1
        yield Beta(mean * size, (1 - mean) * size), stats.beta(mean * size, (1 - mean) * size)
        return
    yield (
        Gamma(mean**2 / variance, mean / variance),
        stats.gamma(mean**2 / variance, 0, variance / mean),
    )
    if not is_scalar and mean**2 < 25 * variance:  # an sd may have mass at zero

        def excess(above: float) -> float:
            own_mean, own_variance = stats.truncnorm(-above, np.inf, above).stats()
            return float(own_mean**2 / own_variance - mean**2 / variance)

        above = optimize.brentq(excess, -4, 6) if excess(-4) < 0 else -4
        scale = mean / stats.truncnorm(-above, np.inf, above).mean()
        yield Normal(above * scale, scale), stats.truncnorm(-above, np.inf, above * scale, scale)


def _misfit(draws: Any, law: Any) -> float:
    return float(np.abs(np.quantile(draws, CHANCES) - law.ppf(CHANCES)).max() / np.std(draws))


def _require_close(name: str, law: str, misfit: float, allowed: float) -> None:
    if not misfit <= allowed:
        _refuse(f"{name!r} is not near {law} (a quantile is {misfit:.2f} sd away)")


def _dependence(draws: pd.DataFrame, chance: float) -> "pd.Series[float]":
    """Each column's correlation with all the others, less what Monte Carlo error gives."""
    explained = 1 - 1 / np.diag(np.linalg.pinv(np.atleast_2d(np.corrcoef(draws.T))))
    return pd.Series(np.sqrt(np.maximum(explained - draws.shape[1] * chance**2, 0)), draws.columns)


def _refuse(reason: str) -> NoReturn:
    raise InputError(
        f"as_prior() would misstate this posterior: {reason}. Fit all the rows together."
    )
