"""statsmodels' negative binomial regression, with the frequency weights that it lacks."""

import math
from typing import Any

import numpy as np
from scipy import linalg, optimize
from statsmodels.discrete.discrete_model import NegativeBinomialP

from stanglm.common.arrays import Array
from stanglm.families.family import Family
from stanglm.formula.observations import Response


class WeightedNegativeBinomial(NegativeBinomialP):  # type: ignore[misc]
    def __init__(self, endog: Any, exog: Any, copies: Array, **options: Any) -> None:
        super().__init__(endog, exog, **options)
        self.copies = copies
        self._init_keys.append("copies")  # so that the null model has them too
        self.df_resid += copies.sum() - len(copies)

    def loglikeobs(self, params: Array) -> Any:
        return self.copies * super().loglikeobs(params)

    def score_obs(self, params: Array) -> Any:
        return self.copies[:, None] * super().score_obs(params)

    def hessian(self, params: Array) -> Array:
        slopes, mixed, alpha = (self.copies * part for part in self.hessian_factor(params))
        edge = self.exog.T @ mixed
        return np.block([[(self.exog.T * slopes) @ self.exog, edge[:, None]], [edge, alpha.sum()]])


def add_dispersion(
    family: Family, poisson: Any, y: Any, X: Any, offset: Array, copies: Array
) -> Any:
    """The negative binomial's maximum, which is the Poisson's if its dispersion is zero.

    statsmodels' own search strays, so it is handed the peak of the profile likelihood.
    """
    counts, shares, eta = y.to_numpy(), copies / copies.sum(), np.log(poisson.mu)
    rows = Response.of(counts, copies=copies)
    basis, root = np.linalg.qr(X.to_numpy())

    def best_step(log_alpha: float) -> Any:
        def at(step: Array) -> tuple[Any, ...]:
            return rows, [eta + basis @ step, np.full(1, log_alpha)]

        return optimize.minimize(
            lambda step: -shares @ family.log_kernel(*at(step)),
            np.zeros(len(root)),
            jac=lambda step: -shares * family.mean_derivatives(*at(step))[0] @ basis,
            hess=lambda step: basis.T * (shares * family.mean_derivatives(*at(step))[1]) @ basis,
            method="trust-exact",
            tol=1e-12,
        )

    # The profile may have one peak at zero and a higher one elsewhere.
    near = min(range(-20, 10, 2), key=lambda a: best_step(a).fun)
    peak = optimize.minimize_scalar(
        lambda a: best_step(a).fun, bounds=(near - 2, near + 2), options={"xatol": 1e-7}
    )
    at_zero = shares @ (poisson.mu - counts * eta)
    if peak.fun > at_zero - 1e-12 * (1 + abs(at_zero)):
        return poisson
    params = poisson.params + np.linalg.solve(root, best_step(peak.x).x)
    model = WeightedNegativeBinomial(y, X, copies, offset=offset)
    alpha = math.exp(peak.x)
    result = model.fit([*params, alpha], gtol=np.inf, disp=False, skip_hessian=True)
    # Inverted for orthonormal columns, since the curvature for raw ones can lose all its digits.
    rotated = WeightedNegativeBinomial(y, basis, copies, offset=offset)
    back = linalg.block_diag(np.linalg.inv(root), 1)
    covariance = np.linalg.inv(-rotated.hessian(np.r_[root @ params, alpha]))
    result._results.normalized_cov_params = back @ covariance @ back.T
    # As in its GLM, nobs counts rows while the BIC counts observations.
    result._cache["bic"] = len(result.params) * math.log(copies.sum()) - 2 * result.llf
    return result
