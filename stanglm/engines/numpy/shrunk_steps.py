"""Metropolis-within-Gibbs for a horseshoe: its local scales given its coefficients, and back.

Neither step moves anything else, so each has a conditional density in the model's own terms.
"""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.precondition.coordinates import Coordinates
from stanglm.samplers.chains import State
from stanglm.samplers.crank_nicolson import CrankNicolson
from stanglm.terms.shrinkage import log_local_prior

BLOCK = 50  # coefficients that are proposed together
WALKS, STRIDE = 4, 2.5  # of the log of each local scale


class _ShrunkStep:
    def __init__(self, coordinates: Coordinates) -> None:
        assert coordinates.shrink
        self.coordinates, self.shrink = coordinates, coordinates.shrink
        self.last = slice(-len(self.shrink.centre), None)

    def read(self, position: Array) -> tuple[Array, Array, Array]:
        """The coefficients less their centre, the logs of the local scales, and the shift."""
        z, t, e = self.coordinates.split(position)
        b, shift, _ = self.coordinates.whitened(z, t, e)
        return b[:, self.last], self.shrink.log_locals(e[:, self.last], shift), shift

    def precision(self, log_locals: Array, shift: Array) -> Array:
        return self.shrink.precision(log_locals, self.coordinates.hyper_mode + shift)


class LocalScales(_ShrunkStep):
    """Given the coefficients they are independent, and the data have no say in them."""

    def __call__(self, state: State) -> None:
        moved, start, shift = self.read(state.position)
        squares, logs = (self.shrink.centre + moved) ** 2, start

        def conditional(logs: Array) -> Array:
            precision = self.precision(logs, shift)
            return np.asarray(log_local_prior(logs) + (np.log(precision) - precision * squares) / 2)

        density = conditional(logs)
        for _ in range(WALKS):
            proposed = logs + STRIDE * state.rng.standard_normal(logs.shape)
            taken = state.accept((there := conditional(proposed)) - density)
            logs, density = np.where(taken, proposed, logs), np.where(taken, there, density)
        state.position = state.position.copy()
        z, _, e = self.coordinates.split(state.position)
        mean, sd = self.shrink.conditional(self.precision(logs, shift), shift)
        z[:, self.last] = (moved - mean) / sd
        e[:, self.last] += (logs - start) / self.shrink.local_width
        state.log_density = self.coordinates.log_density(state.position)


class ShrunkCoefficients(_ShrunkStep):
    """Random blocks of them, each about what its conditional would be in a linear model."""

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates)
        self.kernel = CrankNicolson()

    def __call__(self, state: State) -> None:
        shrink, kernel, (moved, logs, shift) = self.shrink, self.kernel, self.read(state.position)
        precision, evidence = self.precision(logs, shift), np.exp(shift @ shrink.to_information.T)
        mean, sd = shrink.conditional(precision, shift)
        at_centre = shrink.pull - np.diag(shrink.information) * shrink.centre
        order = state.rng.permutation(len(at_centre))
        for block in np.array_split(order, -(-len(order) // BLOCK)):
            information, gain = shrink.information[block], np.sqrt(evidence[:, block])
            slope = gain**2 * (at_centre[block] - moved @ information.T)
            slope -= (precision * (shrink.centre + moved))[:, block]
            bend = gain[:, None] * information[:, block] * gain[..., None]
            bend += precision[:, block, None] * np.eye(len(block))
            factor = np.linalg.cholesky(bend)
            current = -np.linalg.solve(factor, slope[..., None])[..., 0]
            proposed, trial = kernel.draw(current, state.rng), moved.copy()
            trial[:, block] += np.linalg.solve(factor.mT, (proposed - current)[..., None])[..., 0]
            candidate = state.position.copy()
            self.coordinates.split(candidate)[0][:, self.last] = (trial - mean) / sd
            density = self.coordinates.log_density(candidate)
            log_ratio = density - state.log_density + (proposed**2 - current**2).sum(axis=1) / 2
            taken = state.accept(log_ratio)
            moved[taken], state.log_density = (
                trial[taken],
                np.where(taken, density, state.log_density),
            )
            state.position = np.where(taken[:, None], candidate, state.position)
            if state.adapting:
                kernel.adapt(current, taken.mean())
