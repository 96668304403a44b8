"""Predictions for a Dask DataFrame, as another. Nothing is computed until that is."""

from dataclasses import replace
from typing import Any

import pandas as pd

from stanglm.common.passes import is_partitioned, shared
from stanglm.formula.survey import Reader
from stanglm.results.estimates.prediction import Request, predict
from stanglm.results.posterior import Posterior


def predict_any(posterior: Posterior, request: Request, prob: float) -> Any:
    if is_partitioned(request.data):
        return _lazily(posterior, request, prob, request.data, None)
    if request.data is None and (partitions := posterior.partitions):
        return _lazily(posterior, request, prob, partitions.used, partitions.reader)
    return predict(posterior, request, prob)


def _lazily(
    posterior: Posterior, request: Request, prob: float, table: Any, reader: Reader | None
) -> Any:
    """With a `reader`, for the rows that were fitted."""
    from dask import dataframe, delayed
    from dask.dataframe.dispatch import make_meta

    one = posterior.design.frame[:1]  # which also shows now what is wrong with the request
    first = _flat(predict(posterior, replace(request, data=one), prob), one)
    meta = first[:0].set_axis(make_meta(table).index)
    job = shared(
        (
            replace(posterior, source=None, partitions=None),
            replace(request, data=None),
            prob,
            reader,
            meta,
        )
    )
    parts = [delayed(_of_partition)(job, part) for part in table.to_delayed()]
    divisions = table.divisions if table.known_divisions else None
    return dataframe.from_delayed(parts, meta, divisions, verify_meta=False)


def _of_partition(
    job: tuple[Posterior, Request, float, Reader | None, pd.DataFrame], rows: pd.DataFrame
) -> pd.DataFrame:
    posterior, request, prob, reader, meta = job
    if not len(rows := reader.usable(rows)[0] if reader else rows):
        return meta
    return _flat(predict(posterior, replace(request, data=rows), prob), rows)


def _flat(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Dask has no MultiIndex, so categories become a column."""
    return table.reset_index(-1) if table.index.nlevels > rows.index.nlevels else table
