"""The model, and its log posterior density in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import linalg, sparse

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks
from stanglm.families.family import Eta, Family
from stanglm.formula.observations import Response
from stanglm.model.layout import Layout
from stanglm.model.rest import Rest
from stanglm.priors.distributions import Form
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.groups import Groups
from stanglm.terms.offset import offset_of
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.ridge import Ridge
from stanglm.terms.scalar import Scalar
from stanglm.terms.shrinkage import Shrinkage
from stanglm.terms.term import Blocks, Point, Term, of_kind

CACHED_CELLS = 32_768  # a block of linear predictors that stays in the processor's cache


@dataclass(frozen=True)
class Model:
    """Each parameter of the family is its link's inverse at the sum of its terms.

    The terms are on the distinct rows. The likelihood covers the rows of `response`: none for the
    prior alone, some for a fold of a cross-validation.
    """

    family: Family
    terms: tuple[Term, ...]
    layout: Layout
    response: Response
    ties: Array | None = None  # from what each term's prior would be on alone, to what it is on
    rest: Rest | None = None  # stands for the rows that `response` leaves out, if it is folded

    @property
    def n_patterns(self) -> int:
        return len(self.terms[0].X)

    @cached_property
    def columns(self) -> dict[str, Columns]:
        """Of each parameter that has a formula."""
        return {term.parameter: term for term in of_kind(self.terms, Columns)}

    @cached_property
    def random(self) -> list[RandomEffects]:
        """With the columns that unconstrained effects multiply."""
        return [t.unconstrained for t in self.terms if isinstance(t, RandomEffects)]

    @cached_property
    def groups(self) -> list[Groups]:
        return of_kind(self.terms, Groups)

    @cached_property
    def n_dense(self) -> int:
        """The effects of ridges, which come first."""
        return sum(term.shape[1] for term in self.terms if isinstance(term, Ridge))

    @cached_property
    def horseshoes(self) -> list[Shrinkage]:
        """Their scales are the last, and their local scales are the last effects."""
        return of_kind(self.terms, Shrinkage)

    @cached_property
    def shrunk(self) -> Array:
        """The places of their coefficients."""
        return self.layout.places([name for term in self.horseshoes for name in term.members])

    def shrinkage(self, point: Point) -> Array:
        """The prior precision of those, on standardised columns."""
        parts = ((term, self.layout.part(point, term)) for term in self.horseshoes)
        return np.hstack([term.precision(own, point.scales[:, :1]) for term, own in parts])

    @cached_property
    def fixed(self) -> list[Columns | Scalar]:
        """The terms that hold the coefficients, one at most for each parameter."""
        return [term for term in self.terms if isinstance(term, Columns | Scalar)]

    @property
    def n_slopes(self) -> int:
        """The coefficients of columns, which come before the scalars."""
        return sum(len(term.columns) for term in self.columns.values())

    @cached_property
    def cuts(self) -> Array:
        """Their places among the coefficients. They must rise."""
        size = len(self.layout.blocks.coefficients)
        return np.arange(size - self.family.n_cuts, size)

    @property
    def has_default_cuts(self) -> bool:
        """That prior is neutral to their spread as a density of the logs of their gaps."""
        return bool(len(self.cuts) and self.coefficient_prior.shared[self.cuts].all())

    @property
    def learns_spread(self) -> bool:
        name = self.family.spread and self.family.spread.name
        return any(any(term.names) for term in self.terms if term.parameter == name)

    @property
    def spread_varies(self) -> bool:
        return self.learns_spread and self.family.further[0].name in self.columns

    @cached_property
    def term_basis(self) -> Array:
        return np.asarray(linalg.block_diag(*(term.prior.basis for term in self.fixed)))

    @cached_property
    def prior_basis(self) -> Array:
        """`coefficient_prior` is on prior_basis @ coefficients."""
        return self.term_basis if self.ties is None else self.ties @ self.term_basis

    @cached_property
    def coefficient_prior(self) -> Independent:
        return Independent([form for t in self.fixed for form in t.prior.independent.forms])

    @cached_property
    def scale_prior(self) -> Independent:
        terms = [term for term in self.terms if term.names.scales]
        return Independent([form for term in terms for form in term.prior.independent.forms])

    @property
    def prior_rows(self) -> list[PriorRow]:
        rows = {row.parameter: row for term in self.terms for row in term.prior.rows}
        return [rows[name] for name in self.layout.names[: self.layout.n_main]]

    @cached_property
    def observations(self) -> Response:
        return self.response.merged()[0]

    @cached_property
    def observed(self) -> list[Term]:
        """The terms on each of the observations, for unconstrained points."""
        pattern, terms = self.observations.pattern, [term.unconstrained for term in self.terms]
        in_order = np.array_equal(pattern, np.arange(self.n_patterns))
        return terms if in_order else [term.take(pattern) for term in terms]

    def effects_matrix(self, parameter: str) -> sparse.csr_array:
        """From all the unconstrained effects to this parameter's predictor."""
        parts = [
            t.matrix if t.parameter == parameter else sparse.csr_array(t.matrix.shape)
            for t in self.random
        ]
        return sparse.hstack(parts or [sparse.csr_array((self.n_patterns, 0))], "csr")

    def with_priors(self, basis: Array, forms: list[Form], rows: list[PriorRow]) -> "Model":
        """With another `term_basis`, and another prior for each coefficient."""
        changed = {}
        for term in self.fixed:
            span = self.layout.spans(term).coefficients
            prior = Prior(basis[span, span], Independent(forms[span]), rows[span])
            changed[term.label] = replace(term, prior=prior)
        return replace(self, terms=tuple(changed.get(term.label, term) for term in self.terms))

    def without_jacobians(self) -> "Model":
        """Whose density, but for the scales' Jacobian, is that of the reported values."""
        terms = (t.without_jacobian() if isinstance(t, Scalar) else t for t in self.terms)
        return replace(self, terms=tuple(terms))

    def mean_offset(self, parameter: str, rows: Response) -> float:
        weights = rows.totals(rows.trials, self.n_patterns) + 1e-300
        return float(np.average(offset_of(self.terms, parameter), weights=weights))

    def given(self, rows: Response) -> "Model":
        """With the same priors, and other outcomes."""
        weights = rows.totals(rows.trials, self.n_patterns)
        return replace(self, terms=tuple(t.weighted(weights) for t in self.terms), response=rows)

    def linear(self, point: Point, terms: Sequence[Term]) -> Eta:
        """Each parameter's predictor, (points, rows), on the rows that these terms are on."""
        eta: dict[str, Array] = {}
        for term in terms:
            part = term.linear(self.layout.part(point, term))
            if eta.setdefault(term.parameter, part) is not part:
                eta[term.parameter] += part
        return [eta[name] for name in self.family.parameters]

    def log_likelihood(self, point: Point) -> Array:
        """Without the terms that hold no parameter."""
        total = self.rest.log_likelihood(point) if self.rest else np.zeros(len(point.scales))
        for terms, rows in self._row_blocks:
            for batch in blocks(len(total), len(rows), CACHED_CELLS):
                eta = self.linear(Blocks(*[values[batch] for values in point]), terms)
                total[batch] += self.family.log_kernel(rows, eta) @ rows.copies
        return total

    def log_density(self, point: Point) -> Array:
        """The log posterior, up to a constant."""
        prior = self.coefficient_prior
        total = prior.log_density(
            standard := prior.standardise(point.coefficients @ self.prior_basis.T)
        )
        if self.horseshoes:
            precision = self.shrinkage(point)
            total += (np.log(precision) - precision * standard[:, self.shrunk] ** 2).sum(axis=1) / 2
        total += sum(t.log_prior(self.layout.part(point, t)) for t in self.terms if t.names.scales)
        total += self.log_likelihood(point)
        if len(self.cuts) > 1:
            total[(np.diff(point.coefficients[:, self.cuts]) <= 0).any(axis=1)] = -np.inf
        return total

    def report(self, point: Point) -> Array:
        """The values of `layout.names` at these points."""
        parts = [term.report(self.layout.part(point, term)) for term in self.terms]
        return np.hstack([*chain(*zip(*parts, strict=True))])

    def coefficients(self, values: Array) -> Array:
        """Unconstrained, from reported values."""
        coefficients = self.layout.split(values).coefficients.copy()
        for term in of_kind(self.terms, Scalar):
            span = self.layout.spans(term).coefficients
            coefficients[..., span] = term.link.forward(coefficients[..., span])
        return coefficients

    def predictors_point(self, values: Array) -> Point:
        """From reported values, as far as the linear predictors depend on them."""
        point = self.layout.split(values.copy())._replace(coefficients=self.coefficients(values))
        for constant in of_kind(self.terms, Constant):
            scale = self.layout.part(point, constant).scales
            scale[:] = np.log(scale) / constant.power
        for term in self.groups:
            effects = self.layout.part(point, term).effects
            effects[:] = (term.prior.basis @ effects.reshape(-1, *term.shape)).reshape(
                effects.shape
            )
        return point

    @cached_property
    def _row_blocks(self) -> list[tuple[list[Term], Response]]:
        # Each block of a model with effects pays for reading them all, so it has one block.
        rows = self.observations
        spans = blocks(len(rows), 1, len(rows) if self.random else 2048)
        return [([term.take(span) for term in self.observed], rows.take(span)) for span in spans]
