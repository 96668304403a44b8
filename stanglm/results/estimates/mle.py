"""statsmodels' maximum likelihood fit of the same design."""

from typing import Any

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.errors import InputError
from stanglm.formula.parsing import MEAN
from stanglm.results.posterior import Posterior
from stanglm.terms.offset import offset_of


def mle(posterior: Posterior) -> Any:
    import statsmodels.api as sm

    posterior.require_rows("mle()")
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
