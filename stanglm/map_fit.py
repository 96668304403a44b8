"""The posterior mode that `fit_map` returns."""

import pandas as pd

from stanglm.design.build import Design
from stanglm.model import peak
from stanglm.model.layout import Parameters
from stanglm.model.posterior import Model
from stanglm.results import prediction
from stanglm.results.posterior import Posterior


class MAPFit:
    """`params` at the mode, `cov` from the curvature there, and `log_density`, which is the
    log-likelihood plus the log prior with their constants."""

    def __init__(self, design: Design, model: Model, mode: Parameters) -> None:
        names, values = model.layout.names, model.report(mode)
        self.params = pd.Series(values[0], index=names, name="map", copy=True)
        self.cov = pd.DataFrame(peak.covariance(model, mode), index=names, columns=names)
        self.log_density = peak.log_joint(model, mode)
        self._posterior = Posterior(design, model, values[None])

    def predict(self, data: object = None) -> "pd.Series[float]":
        """The mean of each row of `data`, or of the rows used, at the mode."""
        request = prediction.Request(data, "mean", "fitted", "error", 0)
        return prediction.predict(self._posterior, request, 0.95)["mean"]

    def __repr__(self) -> str:
        table = pd.DataFrame({"map": self.params, "sd": self.cov.to_numpy().diagonal() ** 0.5})
        formula = self._posterior.design.formula.text
        return f"MAP of {formula} (log density {self.log_density:.4f})\n{table.to_string()}"
