"""The posterior mode that `fit_map` returns."""

import pandas as pd

from stanglm.common.views import View, Viewed
from stanglm.errors import require_choice
from stanglm.formula.design import Design
from stanglm.precondition import peak
from stanglm.precondition.hypers import Hypers
from stanglm.results.estimates import prediction
from stanglm.results.estimates.quantities import kinds
from stanglm.results.posterior import Posterior
from stanglm.terms.term import Point


class MAPFit(Viewed):
    """`params` at the mode, `cov` from the curvature there, and `log_density`, which is the
    log-likelihood plus the log prior with their constants."""

    def __init__(self, design: Design, hypers: Hypers, mode: Point) -> None:
        model = hypers.model
        names, values = model.layout.names, model.report(mode)
        self.params = pd.Series(values[0], index=names, name="map", copy=True)
        self.cov = pd.DataFrame(peak.covariance(hypers, mode), index=names, columns=names)
        self.log_density = peak.log_joint(model, mode)
        self._posterior = Posterior(design, model, values[None])

    def predict(self, data: object = None, *, kind: str = "mean") -> "pd.Series[float]":
        """The mean, or parameter `kind`, at the mode, for `data` or the rows used."""
        require_choice("kind", kind, kinds(self._posterior.model.family))
        request = prediction.Request(data, kind, "fitted", "error", 0)
        return prediction.predict(self._posterior, request, 0.95)["mean"]

    def _view(self) -> View:
        table = pd.DataFrame({"map": self.params, "sd": self.cov.to_numpy().diagonal() ** 0.5})
        formula = str(self._posterior.design.formula)
        return View({"MAP of": formula, "Log density": f"{self.log_density:.4f}"}, table)
