"""The change of variables for the coefficients under a horseshoe, and for their local scales.

Each coefficient has the mean and variance that its prior precision and its own information give it.
That is centred where the data decide it and non-centred where it is shrunk, so there is no funnel.
"""

from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.terms.shrinkage import shrunk_precision


class Shrink(NamedTuple):
    """For the coefficients of standardised columns. The matrices lead from hyperparameters."""

    to_global: Array
    to_slab: Array
    to_information: Array  # how its log changes
    local_drift: Array
    local_mode: Array  # of the log
    local_width: Array
    centre: Array
    information: Array  # a matrix, with all other coefficients and effects integrated out
    pull: Array  # on each, with the others at their centre

    def log_locals(self, e: Array, shift: Array) -> Array:
        return np.asarray(self.local_mode + self.local_width * e + shift @ self.local_drift.T)

    def precision(self, log_locals: Array, hyper: Array) -> Array:
        return shrunk_precision(log_locals + hyper @ self.to_global.T, hyper @ self.to_slab.T)

    def conditional(self, precision: Array, shift: Array) -> tuple[Array, Array]:
        """The mean less the centre, and the sd."""
        evidence = np.exp(shift @ self.to_information.T)
        variance = 1 / (precision + evidence * np.diag(self.information))
        return variance * evidence * self.pull - self.centre, np.sqrt(variance)
