"""What the printed fit says."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from stanglm.common.views import View
from stanglm.families.censored import Censored
from stanglm.model.defaults import CONTRAST
from stanglm.model.horseshoes import PER_SIGMA, PRECISION
from stanglm.model.joint_priors import JOINT, ON_LINK
from stanglm.priors.default_prior import LEVEL
from stanglm.results.checking.smoothness import degrees_of_freedom
from stanglm.results.posterior import Posterior
from stanglm.terms.columns import STANDARDISED
from stanglm.terms.scalar import JOINT_CUTS

MARKS = {
    "itself": "",
    JOINT: ", joint",
    ON_LINK: " on its link's scale, joint",
    LEVEL: " *",
    "centred basis": " **",
    "square root": " on its square root",
    "reciprocal": " on its reciprocal",
    "geometric mean": " ***",
    "mean predictor": " at the mean predictor",
    JOINT_CUTS: " +",
    CONTRAST: " ++",
    STANDARDISED: " on the standardised column",
    PER_SIGMA: " on its ratio to sigma",
    PRECISION: " on the reciprocal of its square",
}
FOOTNOTES = {
    LEVEL: "* This prior is on the mean linear predictor.",
    "centred basis": "** This prior is stated in a centred basis, free of the data's origin.",
    "geometric mean": "*** This prior is on the geometric mean over the rows, or for a dispersion "
    "on its square root, or for a shape on its reciprocal.",
    JOINT_CUTS: "+ This prior is joint, on the ordered cuts less the mean linear predictor.",
    CONTRAST: "++ This prior is on contrasts of the levels that sum to zero.",
}


def report(
    posterior: Posterior, summary: pd.DataFrame, sampling: dict[str, str], problems: list[str]
) -> View:
    design, family, priors = posterior.design, posterior.model.family, posterior.model.prior_rows
    success = (
        f"; success is {design.formula.response.code} = {design.success}" if design.success else ""
    )
    if levels := family.levels:
        levels = levels if len(levels) <= 12 else (*levels[:5], "...", *levels[-2:])
        success = f"; the levels are {(' < ' if family.n_cuts else ', ').join(levels)}"
    rows = design.response
    totals = {
        "observations": (design.options.freq_weights, rows.copies.sum()),
        "trials": (design.options.trials, rows.copies @ rows.trials),
        "censored": (isinstance(family, Censored), rows.copies @ np.abs(rows.censored)),
    }
    about = "about " * (design.weights is not None)
    counts = "".join(
        f", {about}{total:,.0f} {what}" for what, (column, total) in totals.items() if column
    )
    learnt = {term.parameter for term in posterior.model.terms if any(term.names)}
    links = (p for p in family.further if p.name in design.formula.sides.keys() & learnt)
    further = (f"; {p.link.name} link for {p.name}" for p in links)
    freedom = [f"{used:.1f} for {term}" for term, used in degrees_of_freedom(posterior).items()]
    facts = {
        "Formula": str(design.formula),
        "Family": f"{family.name}, {family.link.name} link{success}" + "".join(further),
        "Rows": " ".join([f"{design.n_rows:,} used{counts}.", *design.dropped]),
        "Groups": _groups(posterior),
        "Smooths": "effective degrees of freedom " * bool(freedom) + ", ".join(freedom),
        "Prior": "these are draws from the prior alone (prior_only=True)" * posterior.prior_only,
        **sampling,
    }
    cells = [
        [
            *(
                _rounded(x, (row.upper - row.lower) / 4)
                for x in (row.median, row.mean, row.sd, row.lower, row.upper)
            ),
            f"{min(row.ess_bulk, row.ess_tail):.0f}",
            f"{row.r_hat:.2f}",
            prior.prior + MARKS[prior.applies_to],
        ]
        for row, prior in zip(summary.itertuples(), priors, strict=True)
    ]
    table = pd.DataFrame(
        cells,
        index=list(summary.index),
        columns=["median", "mean", "sd", "2.5%", "97.5%", "ess", "r_hat", "prior"],
    )
    footnotes = [
        note for basis, note in FOOTNOTES.items() if any(p.applies_to == basis for p in priors)
    ]
    if (summary["sd"].isna() & (summary["upper"] > summary["lower"])).any():
        footnotes.append("nan: the tails are too heavy for this moment to exist.")
    return View({name: fact for name, fact in facts.items() if fact}, table, footnotes + problems)


def _groups(posterior: Posterior) -> str:
    found = {g.grouping: g for g in posterior.model.groups}.values()
    factors = sorted(found, key=lambda g: len(g.levels))
    parts = [", ".join(f"{g.grouping} ({len(g.levels):,})" for g in factors)]
    for coarse, fine in combinations(factors, 2):
        relation = "crossed with" if fine.parents(coarse) is None else "nested in"
        parts.append(f"{fine.grouping} is {relation} {coarse.grouping}")
    return "; ".join(parts)


def _rounded(value: float, spread: float) -> str:
    """To the third digit of the spread."""
    if not 1e-7 < spread < 1e9:
        return f"{value:.4g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(spread)))}f}"
