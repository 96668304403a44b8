"""Each grouping factor's share of the variance among rows with the same predictors."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.polynomial import hermite_e
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.progress import BLOCK_CELLS, tracked_blocks
from stanglm.common.settings import generator
from stanglm.errors import InputError
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.estimates.summaries import estimates_table, require_mass
from stanglm.results.posterior import Posterior
from stanglm.terms.groups import Groups
from stanglm.terms.term import of_kind

NODES = 32
MOST_ROWS, MOST_INTEGRALS = 5000, 200  # past which a sample stands for the rows


@np.errstate(all="ignore")  # a vague prior alone can overflow
def icc(posterior: Posterior, prob: float) -> pd.DataFrame:
    require_mass(prob)
    model, family, rows = posterior.model, posterior.model.family, posterior.design.response
    terms = of_kind(model.terms, Groups, MEAN)
    if not terms or any(g.parameter in family.growth and g not in terms for g in model.groups):
        raise InputError(
            "icc() needs a mean with group terms, such as (1 | g), in one linear predictor alone. "
            "For how far groups differ in several, see their sds in summary()."
        )
    factors = {term.grouping: term for term in terms}

    def integrating(name: str | None) -> Predictor:
        modes = {t.label: "marginal" if t.grouping == name else "zero" for t in terms}
        return Predictor(model, posterior.flat, modes=modes)

    bare, each = integrating(None), [integrating(name) for name in factors]
    if family.latent_variance or family.link.growth == "linear":
        shares = _of_a_sum(bare, each, _some(rows, MOST_ROWS))
    else:
        ordered = list(factors.values())  # the coarse ones come first
        within = [[fine.parents(coarse) is not None for coarse in ordered] for fine in ordered]
        shares = _through_the_link(bare, each, np.tril(within, -1), _some(rows, MOST_INTEGRALS))
    table = estimates_table(shares, prob, pd.Index(factors, name="group"))
    table.attrs["scale"] = "latent" if family.latent_variance else "outcome"
    return table


def _some(rows: Response, most: int) -> Response:
    rows = replace(rows, y=0 * rows.y, censored=0 * rows.y).merged()[0]
    if len(rows) <= most:
        return rows
    drawn = generator(0, "icc").choice(len(rows), most, p=rows.copies / rows.copies.sum())
    return replace(rows.take(drawn), copies=np.ones(most))


def _of_a_sum(bare: Predictor, each: list[Predictor], rows: Response) -> Array:
    """Where the effects and the noise add up, and so do their variances over the rows."""
    family, variances = bare.family, np.zeros((len(each) + 1, bare.n_draws))
    for span in bare.blocks(len(rows), "Averaging"):
        pattern, weights = rows.pattern[span], (rows.copies * rows.trials)[span]
        parts = [predictor.variance(pattern) for predictor in each]
        noise = family.latent_variance or family.variance(bare.eta(pattern)).T
        variances += weights @ np.array(np.broadcast_arrays(*parts, noise))
    return np.asarray(variances[:-1] / variances.sum(axis=0))


def _through_the_link(
    bare: Predictor, each: list[Predictor], within: Array, rows: Response
) -> Array:
    """The correlation of two outcomes that share a group, less that for any group around it.

    In Hermite polynomials of the whole effect, two means whose effects have the correlation r have
    the covariance sum(r^n c_n^2).
    """
    nodes, weights = hermite_e.hermegauss(NODES)
    powers, weights = np.arange(1, NODES)[:, None], weights / weights.sum()
    projection = hermite_e.hermevander(nodes, NODES - 1).T[1:] * weights
    projection /= np.sqrt(special.factorial(powers))
    family, shares = bare.family, np.zeros((len(each), bare.n_draws))
    for span in tracked_blocks(len(rows), BLOCK_CELLS, "Averaging"):
        row = rows.take(span)
        variances = np.vstack([predictor.variance(row.pattern) for predictor in each])
        total, (mean, *further) = variances.sum(axis=0), bare.eta(row.pattern)
        eta = [mean + np.sqrt(total)[:, None] * nodes, *further]
        squares = (projection @ family.mean(eta).T * row.trials) ** 2
        whole = squares.sum(axis=0) + family.variance(eta, row.trials) @ weights
        around = within @ variances
        for share, outer, own in zip(shares, around, variances, strict=True):
            low, high = (part / (total + 1e-300) for part in (outer, outer + own))
            share += row.copies * np.sum((high**powers - low**powers) * squares, axis=0) / whole
    return np.asarray(shares / rows.copies.sum())
