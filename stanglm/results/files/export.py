"""A fit in the terms of other libraries: ArviZ's container, and statsmodels' maximum likelihood."""

from typing import Any

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.errors import InputError
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.posterior import Posterior
from stanglm.terms.offset import offset_of


def to_arviz(
    posterior: Posterior,
    diverging: Array | None,
    log_likelihood: bool,
    posterior_predictive: bool,
    seed: int,
) -> Any:
    """Names are coordinate labels, since a variable's name cannot hold every character."""
    import arviz
    from arviz_base import from_dict

    layout, chains_draws = posterior.model.layout, posterior.values.shape[:2]
    starts = [posterior.model.n_slopes, layout.n_main]
    names = "coefficients", "hyperparameters", "group_effects"
    variables = zip(names, np.split(posterior.values, starts, axis=2), strict=True)
    dims = {
        "coefficients": ["term"],
        "hyperparameters": ["name"],
        "group_effects": ["effect"],
        "y": ["observation"],
    }
    labels = np.split(np.array(layout.names, dtype=object), starts)
    groups = {"posterior": {name: draws.copy() for name, draws in variables if draws.size}}
    if diverging is not None:
        groups["sample_stats"] = {"diverging": diverging}

    # ArviZ has no weights, so a row appears once for each of its copies.
    rows = posterior.design.response
    if log_likelihood or posterior_predictive:
        tables = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
        arrays = {
            name: rows_by_draws(int(rows.copies.sum()), posterior)
            for name, wanted in tables.items()
            if wanted
        }
        rows = rows.repeated()
        predictor, rng = Predictor(posterior.model, posterior.flat), generator(seed, "outcomes")
        for name, table in arrays.items():
            for span in predictor.blocks(len(rows), "Exporting"):
                part = rows.take(span)
                table[span] = (
                    predictor.log_likelihood(part)
                    if name == "log_likelihood"
                    else predictor.outcome(part.pattern, part.trials, rng)
                )
            groups[name] = {"y": table.T.reshape(*chains_draws, -1)}
    groups["observed_data"] = {"y": rows.y.copy()}
    coords = dict(zip(("term", "name", "effect"), map(list, labels), strict=True))
    tree = from_dict(
        groups, coords=coords, dims=dims, sample_dims=["chain", "draw"], check_conventions=False
    )
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def mle(posterior: Posterior) -> Any:
    import statsmodels.api as sm

    design, model, term = posterior.design, posterior.model, posterior.model.columns[MEAN]
    if not model.family.glm_name:
        raise InputError(
            "mle() is for the families of statsmodels' GLM, without censoring. For this model's "
            "maximum likelihood, use fit_map() with Flat() priors."
        )
    if model.random or len(model.columns) > 1:
        raise InputError(
            "mle() is for a model of one formula without group terms or smooths, as statsmodels' "
            "GLM is."
        )
    if np.linalg.cond(term.moments.uncentred_root) > 1e14:
        raise InputError(
            "statsmodels cannot tell the columns apart. They are collinear, or a predictor is far "
            "from its origin or in extreme units: use scale(x)."
        )
    rows = design.response
    cells = len(rows) * len(term.columns)
    limits.require_within(limits.ARRAY_CELLS // 4, cells, "Rows times columns", "Use fit_map().")
    names, index = term.names.coefficients, design.frame.index
    X = pd.DataFrame(term.X[rows.pattern], index=index, columns=names)
    y = pd.Series(rows.y, index=index, name=design.formula.response.code)
    if design.options.trials:
        y = pd.DataFrame({"successes": y, "failures": rows.trials - rows.y})
    offset = offset_of(model.terms, MEAN)[rows.pattern]
    remedy = "Use fit_map(), whose prior keeps the estimates finite."
    try:
        with np.errstate(all="ignore"):
            result = posterior.model.family.maximum_likelihood(sm, y, X, offset, rows.copies)
            # Its own test of convergence is finer than the rounding of large weights or origins.
            last = [0] if result.converged else result.fit_history["params"][-4:]
            if (np.ptp(last, axis=0) > 0.01 * result.bse).any():
                # Under a link that is not canonical, its steps can swing about the maximum.
                result = result.model.fit(np.mean(last, axis=0), method="newton", cov_type="eim")
                if not result.mle_retvals["converged"]:
                    raise ValueError("it did not converge")
            if not np.isfinite([result.params, result.bse]).all():
                raise ValueError("its estimates or their standard errors are not finite")
    except ValueError as error:
        raise InputError(
            f"statsmodels found no maximum of the likelihood ({error}). {remedy}"
        ) from error
    return result
