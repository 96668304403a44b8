"""A fit in ArviZ's container.

Parameters' names are coordinate labels, since a variable's name cannot hold every character.
"""

from typing import Any

import numpy as np
import xarray as xr

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.engines.runs import Run
from stanglm.model.prior_density import log_priors
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.posterior import Posterior

SAMPLE, ROW = ("chain", "draw"), "observation"
BLOCKS = {"coefficients": "term", "hyperparameters": "name", "group_effects": "effect"}
COUNTS = ("tree_depth", "n_steps")
OF_THE_PRIOR = {
    "posterior": "prior",
    "posterior_predictive": "prior_predictive",
    "sample_stats": "sample_stats_prior",
}


def to_arviz(
    posterior: Posterior, run: Run, log_likelihood: bool, posterior_predictive: bool, seed: int
) -> Any:
    import arviz

    log_prior = log_priors(posterior.model, posterior.flat)
    groups = {
        "posterior": _by_parameter(posterior, posterior.flat.copy()),
        "log_prior": _by_parameter(posterior, log_prior),
        **_by_row(posterior, log_likelihood, posterior_predictive, seed),
    }
    if run.program:
        kept = {k: v.astype(int if k in COUNTS else float) for k, v in run.statistics.items()}
        kept["diverging"] = run.diverging.copy()
        groups["sample_stats"] = xr.Dataset({k: (SAMPLE, v) for k, v in kept.items()})
    places = dict(zip(SAMPLE, map(np.arange, posterior.values.shape), strict=False))
    names = OF_THE_PRIOR if posterior.prior_only else {}
    tree = xr.DataTree.from_dict(
        {
            names.get(name, name): group.assign_coords(places if SAMPLE[0] in group.dims else {})
            for name, group in groups.items()
        }
    )
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _by_parameter(posterior: Posterior, values: Array) -> xr.Dataset:
    layout, found = posterior.model.layout, xr.Dataset()
    starts = [posterior.model.n_slopes, layout.n_main]
    parts = np.split(values.reshape(*posterior.values.shape[:2], -1), starts, axis=2)
    labels = np.split(np.array(layout.names, dtype=object), starts)
    for (name, dimension), part, own in zip(BLOCKS.items(), parts, labels, strict=True):
        if part.size:
            found[name] = xr.DataArray(part, {dimension: list(own)}, (*SAMPLE, dimension))
    return found


def _by_row(
    posterior: Posterior, log_likelihood: bool, posterior_predictive: bool, seed: int
) -> dict[str, xr.Dataset]:
    """ArviZ has no weights, so beside draws by row, a row appears once for each of its copies."""
    design, rows = posterior.design, posterior.design.response
    wanted = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
    if design.weights is not None and not any(wanted.values()):
        return {}  # a sample is not the data
    posterior.require_rows("to_arviz() with draws by row")
    tables = {k: rows_by_draws(int(rows.copies.sum()), posterior) for k in wanted if wanted[k]}
    response = design.formula.response
    frame = design.frame.drop(columns=list(response.columns) if response.is_column else [])
    if tables:
        frame = frame.take(np.arange(len(rows)).repeat(rows.copies.astype(int)))
        frame, rows = frame.drop(columns=design.options.freq_weights or []), rows.repeated()
    predictor, rng = Predictor(posterior.model, posterior.flat), generator(seed, "outcomes")
    for name, table in tables.items():
        for span in predictor.blocks(len(rows), "Exporting"):
            part = rows.take(span)
            table[span] = (
                predictor.log_likelihood(part)
                if name == "log_likelihood"
                else predictor.outcome(part.pattern, part.trials, rng)
            )
    arrays = {name: t.T.reshape(*posterior.values.shape[:2], -1) for name, t in tables.items()}
    arrays["observed_data"] = rows.y.copy()
    for name in arrays.keys() - {"log_likelihood"} if predictor.family.discrete else ():
        arrays[name] = arrays[name].clip(max=2**62).astype(np.int64)  # a vague prior can overflow
    outcome, place = _variable(design.outcome), {ROW: np.arange(len(rows))}
    groups = {
        name: xr.Dataset({outcome: ((*SAMPLE, ROW)[-array.ndim :], array)}, place)
        for name, array in arrays.items()
    }
    plain = {"category": object, "boolean": bool}
    columns = {
        _variable(str(name)): (ROW, column.to_numpy(plain.get(str(column.dtype)), copy=True))
        for name, column in frame.items()
    }
    return groups | ({"constant_data": xr.Dataset(columns, place)} if columns else {})


def _variable(name: str) -> str:
    """A name that a DataTree, and a netCDF file, can hold."""
    return name.replace("/", "_") + "_" * (name in (*SAMPLE, ROW))
