"""`fit_glm` and `fit_map`: design, model, engine, results."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from stanglm.common.passes import is_partitioned
from stanglm.common.progress import working
from stanglm.common.settings import checked_settings
from stanglm.engines.sampling import prepare, require_foldable, sample, settled
from stanglm.errors import DataWarning, InputError, SamplingWarning, listing, require_flags, warn
from stanglm.families import FAMILIES, find_family
from stanglm.families.family import Family
from stanglm.formula.censoring import checked_limits
from stanglm.formula.design import Design, build_design
from stanglm.formula.frames import ResponseOptions, as_frame
from stanglm.formula.survey import Partitions, surveyed
from stanglm.glm_fit import GLMFit
from stanglm.map_fit import MAPFit
from stanglm.model.all_rows import AllRows
from stanglm.model.building import build_model, unfinished_model
from stanglm.model.identification import confounded_scales, require_proper, undetermined
from stanglm.model.stated_priors import PriorSpec
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.influence import ruled_by_prior
from stanglm.results.checking.smoothness import too_stiff
from stanglm.results.posterior import Posterior


def fit_glm(
    formula: str | Sequence[str],
    data: object,
    prior: PriorSpec = None,
    *,
    family: str = "binomial",
    link: str | None = None,
    method: str = "nuts",
    trials: str | None = None,
    freq_weights: str | None = None,
    success: object = None,
    event: str | None = None,
    censor_at: tuple[float | None, float | None] | None = None,
    se: str | None = None,
    missing: str = "drop",
    prior_only: bool = False,
    exact: bool = False,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    cores: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> GLMFit:
    """Sample the posterior of a generalized linear model.

    Args:
        formula: statsmodels syntax, plus `offset(x)`, smooths such as `s(x)` and group terms such
            as `(1 + x | g)`. In a list, each further one is for a parameter of the family:
            ["y ~ x", "sigma ~ z"].
        data: A pandas or Dask DataFrame, a dict of columns, or a frame with `to_pandas()`.
        prior: None for a weak prior scaled to the data; "uninformative"; "informative"; one
            distribution for every coefficient but the intercept; or a dict of them by name.
        family: For labels, "binomial", "ordinal" or "categorical". For counts, "poisson" or
            "negative_binomial", each also behind "zero_inflated_" or "hurdle_"; or
            "beta_binomial". For numbers, "gaussian" or "student_t". For amounts and times, "gamma",
            "lognormal", "weibull", "hurdle_gamma" or "hurdle_lognormal". For proportions, "beta"
            or "ordered_beta".
        link: For the binomial and the ordinal, "logit", "probit" or "cloglog".
        method: "nuts" runs Stan. "mh" and "gibbs" run in NumPy.
        trials: The column of binomial trials.
        freq_weights: The column that says how many times each row occurred.
        success: The label of the response that counts as 1.
        event: The column that is 1 where a time was seen, and 0 where it is censored.
        censor_at: (low, high). A value at one of them stands for "this or beyond".
        se: The column of each row's known standard error, in place of sigma.
        missing: "drop" incomplete rows with a warning, or "raise".
        prior_only: Ignore the outcomes and draw from the prior.
        exact: Never fold the rows. By default many rows are folded where that is quicker, and no
            posterior mean then moves by 0.01 sd.
        chains: How many chains to run.
        draws: Draws kept from each chain.
        warmup: Warm-up iterations of each chain. By default they suit the model.
        cores: Stan chains to run at once. By default, the CPUs that this process may use.
        seed: A whole number from 0 that reproduces the fit. By default one is drawn: `fit.seed`.
        progress: Show a bar. By default one appears in a terminal or notebook during long work.
    """
    require_flags(prior_only=prior_only, exact=exact, progress=progress or False)
    settings = checked_settings(method, chains, draws, warmup, cores, seed, progress, bool(exact))
    likelihood = find_family(family, link)
    options = response_options(likelihood, trials, freq_weights, success, event, censor_at, se)
    design, partitions, frame = _design(formula, data, likelihood, options, missing, progress)
    moments, folder = None, None
    if partitions and design.weights is not None:
        plain = unfinished_model(design, likelihood, prior_only=False)
        if not prior_only:
            require_foldable(plain, settings)
        moments = (rows := AllRows(partitions, design, progress)).moments(plain)
    model = build_model(design, likelihood, prior, prior_only, moments)
    settings.require_room(len(model.layout.names))
    if moments and not prior_only:
        mixture, folder = settled(model, rows, settings)
        design, model = folder.rows.design, replace(mixture.model)
    else:
        mixture = prepare(model, progress=progress)
    sampled = sample(mixture, settings, folder)
    posterior = Posterior(design, model, sampled.run.values, frame, partitions)
    notes = _warn_about_data(design, mixture.modes[0], posterior)
    if not sampled.diagnostics.ok:
        warn(" ".join(sampled.diagnostics.problems), SamplingWarning)
    elif mixture.description:
        notes.append(f"{mixture.description} Each is drawn in proportion to its mass.")
    return GLMFit(posterior, sampled, notes)


def fit_map(
    formula: str | Sequence[str],
    data: object,
    prior: PriorSpec = None,
    *,
    family: str = "binomial",
    link: str | None = None,
    trials: str | None = None,
    freq_weights: str | None = None,
    success: object = None,
    event: str | None = None,
    censor_at: tuple[float | None, float | None] | None = None,
    se: str | None = None,
    missing: str = "drop",
) -> MAPFit:
    """Find the posterior mode with Stan's optimizer. The arguments are those of `fit_glm`."""
    from stanglm.engines.stan.optimize import highest_peak

    likelihood = find_family(family, link)
    options = response_options(likelihood, trials, freq_weights, success, event, censor_at, se)
    design = _design(formula, data, likelihood, options, missing, None)[0]
    if design.weights is not None:
        raise InputError(
            "fit_map needs the distinct rows in memory, and this Dask DataFrame has too many. Use "
            "fit_glm: with so many rows the posterior's median is all but its mode."
        )
    model = build_model(design, likelihood, prior, prior_only=False).without_jacobians()
    if model.layout.blocks.effects:
        raise InputError(
            "A model with group terms, smooths or a horseshoe has no useful mode: its density "
            "grows without bound as an sd and its effects shrink to zero together. Use fit_glm."
        )
    absent = [x for k, x in enumerate(design.levels) if k not in design.response.y]
    if absent and not model.has_default_cuts:
        raise InputError(
            f"The response is never {listing(absent)}, so the likelihood is highest where two cuts "
            "meet or one is infinite. Keep the cuts' default prior, or leave out that level."
        )
    with working("Finding the mode"):
        require_proper(model)
        mode, coordinates = highest_peak(model)
    _warn_about_data(design, coordinates)
    return MAPFit(design, coordinates.hypers, mode)


def response_options(
    family: Family,
    trials: str | None = None,
    freq_weights: str | None = None,
    success: object = None,
    event: str | None = None,
    censor_at: object = None,
    se: str | None = None,
) -> ResponseOptions:
    given = {"trials": trials, "success": success, "event": event, "censor_at": censor_at, "se": se}
    for name in (n for n, value in given.items() if value is not None and n not in family.takes):
        takers = " or ".join(dict.fromkeys(f'"{f.name}"' for f in FAMILIES if name in f.takes))
        raise InputError(f"{name}= belongs to family={takers}, and not to {family.name!r}.")
    if event is not None and censor_at is not None:
        raise InputError("Give event= or censor_at=, and not both.")
    is_binomial, limits = "success" in family.takes, checked_limits(censor_at)
    return ResponseOptions(
        is_binomial, trials, freq_weights, success, family.categories, event, limits, se
    )


def _design(
    formula: object,
    data: object,
    family: Family,
    options: ResponseOptions,
    missing: str,
    progress: bool | None,
) -> tuple[Design, Partitions | None, pd.DataFrame | None]:
    """With the user's table: its partitions, if it has any, and itself, if it is in memory."""
    further, partitions = family.with_formulas, None
    if is_partitioned(data):
        design, partitions, frame = surveyed(formula, further, data, options, missing, progress)
    else:
        design = build_design(formula, further, frame := as_frame(data), options, missing)
    if design.dropped:
        warn(" ".join(design.dropped), DataWarning)
    return design, partitions, frame


def _warn_about_data(
    design: Design, mode: Coordinates, posterior: Posterior | None = None
) -> list[str]:
    """Warns of what the data leave open. Returns notes for the printed fit."""
    notes = (
        design.idle_factors + undetermined(mode.model, mode.mode) + confounded_scales(mode.model)
    )
    if design.options.censor_at and not design.response.censored.any():
        name = design.formula.response.code
        notes.append(f"No value of {name!r} is at a limit of censor_at, so none is censored.")
    notes += too_stiff(posterior) if posterior else []
    warned = notes.copy()
    if ruled := ruled_by_prior(mode, posterior.values if posterior else None):
        notes.append(
            f"The prior, more than the data, is driving the estimate of {listing(ruled, 12)}. "
            "Make sure that it says what you know: see prior_summary()."
        )
        sources = {row.source for row in mode.model.prior_rows if row.parameter in ruled}
        if sources & {"default", "uninformative"}:
            warned.append(notes[-1])
    if warned:
        warn(" ".join(warned), DataWarning)
    return notes
