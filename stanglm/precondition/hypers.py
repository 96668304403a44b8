"""The hyperparameters: those at whose given values the rest of the posterior is nearly normal.

They are the level of each spread that has a formula, then the model's log scales and correlations.
A level is the log scale that a constant would have: one direction among the coefficients,

    coefficients = origin + inner @ the others + lift @ levels.

So a spread's size is searched and followed alike, whether or not it has a formula.
"""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.statement import Model
from stanglm.terms.constant import Constant
from stanglm.terms.term import Blocks, Point, of_kind


class Hypers:
    def __init__(self, model: Model) -> None:
        self.model, layout, parameters = model, model.layout, model.family.parameters
        P, S, C = map(len, layout.blocks[:3])
        lifted = [
            term
            for name, term in model.columns.items()
            if parameters[name].power and term.moments.constant is not None
        ]
        self.n_levels, self.n_scales = len(lifted), len(lifted) + S
        self.size, self.origin = self.n_scales + C, np.zeros(P)
        self.lift, self.reading = np.zeros((P, len(lifted))), np.zeros((len(lifted), P))
        for i, term in enumerate(lifted):
            span, power = layout.spans(term).coefficients, parameters[term.parameter].power
            constant = np.asarray(term.moments.constant)
            self.lift[span, i], self.reading[i, span] = power * constant, term.moments.mean / power
            self.origin[span] = -model.mean_offset(term.parameter, model.response) * constant
        pivots = (self.lift != 0).argmax(axis=0)
        self.inner = np.delete(np.eye(P) - self.lift @ self.reading, pivots, axis=1)

        # The leading hyperparameters are spreads of the family. Each moves one linear predictor.
        spreads = [term.parameter for term in (*lifted, *of_kind(model.terms, Constant))]
        self.spreads = [*map(model.family.place, spreads)]
        self.reach = np.zeros((len(parameters), self.size))
        self.reach[self.spreads, range(len(spreads))] = [parameters[n].power for n in spreads]
        # The Jacobian of a log scale is its product with this. A level has none.
        self.jacobian = np.r_[np.zeros(len(lifted)), model.scale_prior.power]
        places = self.point(np.empty(0), np.arange(self.size), np.empty(0))
        self.places = [layout.part(places, term)[1:3] for term in model.random]

    def point(self, coefficients: Array, hyper: Array, effects: Array) -> Point:
        scales = hyper[..., self.n_levels : self.n_scales]
        correlations = hyper[..., self.n_scales :]
        return Blocks(coefficients, scales, correlations, effects)

    def of(self, point: Point) -> Array:
        levels = (point.coefficients - self.origin) @ self.reading.T
        return np.concatenate([levels, point.scales, point.correlations], axis=-1)

    def factors(self, hyper: Array) -> list[Array]:
        """Of the covariance of each term of random effects, (points, q, q)."""
        terms = zip(self.model.random, self.places, strict=True)
        return [term.factor(hyper[:, sds], hyper[:, pairs]) for term, (sds, pairs) in terms]

    def log_prior(self, hyper: Array) -> Array:
        """Of the scales and correlations. A level's prior is among the coefficients'."""
        point, model = self.point(hyper[:, :0], hyper, hyper[:, :0]), self.model
        parts = (term.hyper_log_prior(model.layout.part(point, term)) for term in model.terms)
        return sum(parts, np.zeros(len(hyper)))

    def padded(self, log_scales: Array) -> Array:
        """With correlations of zero."""
        return np.pad(log_scales, (0, self.size - len(log_scales)))
