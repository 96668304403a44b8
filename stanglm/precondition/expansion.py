"""Each row's log-likelihood as a quadratic in its predictors, and what that leaves out.

Any quadratic would serve, since folding corrects it from a sample of the rows. A closer one only
makes that sample smaller.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.common.moments import ROUNDING, triangular_factor
from stanglm.common.progress import blocks
from stanglm.families.family import STEP, Derivatives, Eta, Family, moved
from stanglm.formula.observations import Response
from stanglm.model.rest import Rest
from stanglm.model.statement import CACHED_CELLS, Model
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.ridge import Ridge
from stanglm.terms.scalar import Scalar
from stanglm.terms.term import Point, Term


class Sums(NamedTuple):
    """Over some rows, in the variables of the expansion."""

    slope: Array
    curvature: Array
    sizes: Array  # over the probes: of each row's remainder, and of its linear part


class _Part(NamedTuple):
    """A term's parameters, and variables for them that keep their digits."""

    number: int  # among the model's terms
    places: Array  # among its parameters
    root: Array  # from those to the variables
    inverse: Array
    span: slice  # among all the variables


@dataclass(frozen=True)
class Expansion:
    """About `centre`. The `probes` show how far the posterior reaches from it."""

    model: Model
    centre: Point
    probes: Point
    parts: list[_Part]

    @classmethod
    def of(cls, model: Model, centre: Point, probes: Point) -> "Expansion":
        every, parts, start = np.arange(len(model.layout.names)), [], 0
        for number, term in enumerate(model.terms):
            coefficients, scales, _, effects = model.layout.of(every, term)
            places = effects if isinstance(term, RandomEffects) else coefficients
            if not len(places := scales if isinstance(term, Constant) else places):
                continue
            root: Array = np.eye(len(places))
            if isinstance(term, Columns):
                floor = np.diag(ROUNDING * term.moments.size)
                root = triangular_factor(np.vstack([term.moments.uncentred_root, floor]))
            parts.append(
                _Part(
                    number,
                    places,
                    root,
                    np.linalg.inv(root),
                    slice(start, start := start + len(places)),
                )
            )
        return cls(model, centre, probes, parts)

    @property
    def size(self) -> int:
        return int(self.parts[-1].span.stop)

    @np.errstate(all="ignore")
    def sums(self, terms: Sequence[Term], rows: Response) -> Sums:
        """For these rows, which the unconstrained `terms` are on."""
        found = Sums(
            np.zeros(self.size), np.zeros((self.size, self.size)), np.empty((2, len(rows)))
        )
        for span in blocks(len(rows), len(self.probes.scales), 4 * CACHED_CELLS):
            own, some = [term.take(span) for term in terms], rows.take(span)
            derivatives, found.sizes[:, span] = self._by_row(own, some)
            self._add(found, own, some.copies, derivatives)
        return found

    def scores(self, terms: Sequence[Term], rows: Response) -> sparse.csr_array:
        """(rows, variables): the slope of one copy of each row."""
        with np.errstate(all="ignore"):
            slopes = self._by_row(list(terms), rows)[0][0]
        each = (X * slopes[k][:, None] for _, k, X in self._designs(terms))
        return sparse.hstack([*map(sparse.csr_array, each)], "csr")

    def rest(self, whole: Sums, kept: Sums) -> Rest:
        """What the kept rows lack of the whole's quadratic."""
        curvature, vectors = np.linalg.eigh(whole.curvature - kept.curvature, "U")
        axes = np.zeros((self.size, len(self.model.layout.names)))
        for part in self.parts:
            axes[:, part.places] = vectors[part.span].T @ part.root
        slope, origin = (whole.slope - kept.slope) @ vectors, axes @ np.hstack(self.centre)[0]
        return Rest(self.model.layout.split(axes), origin, slope, curvature)

    def _by_row(self, terms: list[Term], rows: Response) -> tuple[Derivatives, Array]:
        family, eta = self.model.family, self.model.linear(self.centre, terms)
        reached = self.model.linear(self.probes, terms)
        moves = [there - here for there, here in zip(reached, eta, strict=True)]
        steps = [family.step(eta, k) for k in range(len(eta))]
        if len(eta) == 1:  # steps of this length give the best quadratic over a normal range
            steps[0] = np.sqrt(3 * np.square(moves[0]).mean(axis=0)).clip(STEP)
        here = family.log_kernel(rows, eta)
        slopes, bends = _differences(family, rows, eta, here, steps)
        linear = sum(slopes[k] * move for k, move in enumerate(moves))
        left = family.log_kernel(rows, reached) - here - linear
        for (a, b), bend in bends.items():
            left += (bend if a != b else bend / 2) * moves[a] * moves[b]
        squares = [np.einsum("sn,sn->n", each, each) for each in (left, linear)]
        sizes = np.sqrt(np.array(squares) / len(left)) * rows.copies
        return (slopes, bends), np.where(np.isnan(sizes), np.inf, sizes)

    def _designs(self, terms: Sequence[Term]) -> list[tuple[slice, int, Any]]:
        """For each part: its variables, its predictor, and the matrix from those to that."""
        pairs = ((part, terms[part.number]) for part in self.parts)
        return [(p.span, self.model.family.place(t.parameter), _design(t, p)) for p, t in pairs]

    def _add(self, sums: Sums, terms: list[Term], copies: Array, derivatives: Derivatives) -> None:
        """To the slope, and to the curvature's upper triangle."""
        slopes, bends = derivatives
        each = self._designs(terms)
        for span, k, X in each:
            sums.slope[span] += (copies * slopes[k]) @ X
        for (first, a, X), (second, b, Z) in combinations_with_replacement(each, 2):
            product = X.T @ (Z * (copies * bends[min(a, b), max(a, b)])[:, None])
            sums.curvature[first, second] += (
                product.toarray() if sparse.issparse(product) else product
            )


def _design(term: Term, part: _Part) -> Any:
    """From the part's variables to its predictor."""
    if isinstance(term, Constant | Scalar):
        return np.full((len(term.X), 1), getattr(term, "power", 1.0))
    if isinstance(term, RandomEffects):
        return term.X if isinstance(term, Ridge) else term.matrix
    return term.X @ part.inverse


def _differences(
    family: Family, rows: Response, eta: Eta, here: Array, steps: list[Any]
) -> Derivatives:
    """The observed curvature, which the family's own weights need not be."""
    slopes, bends, sags = {}, {}, []
    for k, step in enumerate(steps):
        up, down = (family.log_kernel(rows, moved(eta, k, s)) for s in (step, -step))
        sags.append(2 * here - up - down)
        slopes[k], bends[k, k] = (up - down) / (2 * step), sags[k] / step**2
    for a, b in combinations(range(len(eta)), 2):
        corners = (moved(moved(eta, a, sign * steps[a]), b, sign * steps[b]) for sign in (1, -1))
        sag = 2 * here - sum(family.log_kernel(rows, corner) for corner in corners)
        bends[a, b] = (sag - sags[a] - sags[b]) / (2 * steps[a] * steps[b])

    def finite(table: dict[Any, Array]) -> dict[Any, Array]:
        return {key: np.where(np.isfinite(each[0]), each[0], 0) for key, each in table.items()}

    return finite(slopes), finite(bends)
