"""The draws, with the design and the model that they belong to, and how they were made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.engines.sampling import Sampled
from stanglm.errors import InputError
from stanglm.formula.design import Design
from stanglm.formula.frames import column_of
from stanglm.formula.names import column_hint, name_for, require_column
from stanglm.formula.survey import Partitions
from stanglm.model.statement import Model

Names: TypeAlias = str | Sequence[str] | None


@dataclass(frozen=True)
class Posterior:
    design: Design
    model: Model
    values: Array  # (chains, draws, parameters)
    # The user's table, for columns that the model does not use. It is never saved or pickled.
    source: pd.DataFrame | None = None
    partitions: Partitions | None = None  # likewise, if it is a Dask DataFrame

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None, "partitions": None}

    @property
    def flat(self) -> Array:
        return self.values.reshape(-1, self.values.shape[2])

    @property
    def prior_only(self) -> bool:
        return not len(self.model.response)

    def thinned(self, most: int) -> "Posterior":
        """With up to so many draws, evenly spread."""
        if len(self.flat) <= most:
            return self
        return replace(self, values=self.flat[None, np.arange(most) * len(self.flat) // most])

    def names(self, group_effects: bool) -> list[str]:
        layout = self.model.layout
        return layout.names if group_effects else layout.names[: layout.n_main]

    def column_name(self, name: object) -> str:
        """As the data spell it."""
        table = self.design.frame if self.source is None else self.source
        columns = [*map(str, (self.partitions.table if self.partitions else table).columns)]
        return name_for(name, columns) or require_column(name, [str(name)])

    def fitted_column(self, name: str) -> "pd.Series[Any]":
        """Any column of the data, on the rows that were fitted."""
        if isinstance(name, str) and name in self.design.frame:
            return self.design.frame[name]
        if self.source is None and self.partitions:
            raise InputError(
                f"Of a large Dask DataFrame this call has the model's columns, and no {name!r}."
            )
        if self.source is None:
            raise InputError(
                f"A saved or pickled fit holds only the model's columns, and {name!r} is not one "
                "of them. Pass data= where the call takes it, or fit again."
            )
        if isinstance(name, str) and name not in (*self.source, *self.source.index.names):
            raise InputError(
                f"The data had no column {name!r} when they were fitted."
                f"{column_hint(name, self.source.columns)} Or pass data=, where the call takes it."
            )
        return column_of(self.source, name).iloc[self.design.positions]

    @property
    def draw_index(self) -> pd.MultiIndex:
        ranges = map(range, self.values.shape[:2])
        return pd.MultiIndex.from_product(ranges, names=["chain", "draw"])

    def require_data(self, call: str) -> None:
        if self.prior_only:
            raise InputError(f"{call} needs a posterior, and this fit has prior_only=True.")

    def require_rows(self, call: str) -> None:
        if self.design.weights is not None:
            raise InputError(
                f"{call} needs every row in memory, and this fit holds a sample of a Dask "
                "DataFrame. Call it on a fit to some of the rows, as to data.sample(frac=0.01)"
                ".compute()."
            )

    def require_draws(self, call: str, least: int = 100) -> None:
        if (count := len(self.flat)) < least:
            raise InputError(f"{call} needs at least {least} draws, and this fit has {count}.")


class Fitted:
    """All that a fit holds."""

    def __init__(self, posterior: Posterior, sampled: Sampled, notes: list[str]) -> None:
        self._posterior, self._sampled, self._notes = posterior, sampled, notes

    @property
    def seed(self) -> int:
        """The seed that reproduces the fit."""
        return self._sampled.settings.seed

    def _seed(self, seed: int | None) -> int:
        return self.seed if seed is None else seed


def posteriors_of(fits: Mapping[str, Fitted]) -> dict[str, Posterior]:
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fitted) for f in fits.values())
    ):
        raise InputError('Give fits from fit_glm by name, as in {"small": fit_a, "large": fit_b}.')
    return {name: fit._posterior for name, fit in fits.items()}
