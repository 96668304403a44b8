"""The draws, with the design and the model that they belong to."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from stanglm.arrays import Array
from stanglm.design.build import Design
from stanglm.design.frames import column_of
from stanglm.errors import InputError
from stanglm.model.posterior import Model


@dataclass(frozen=True)
class Posterior:
    design: Design
    model: Model
    values: Array  # (chains, draws, parameters)
    # The user's table, for columns that the model does not use. It is never saved or pickled.
    source: pd.DataFrame | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None}

    @property
    def flat(self) -> Array:
        return self.values.reshape(-1, self.values.shape[2])

    @property
    def prior_only(self) -> bool:
        return not len(self.model.response)

    def names(self, group_effects: bool) -> list[str]:
        layout = self.model.layout
        return layout.names if group_effects else layout.names[: layout.n_main]

    def fitted_column(self, name: str) -> "pd.Series[Any]":
        """Any column of the data, on the rows that were fitted."""
        if isinstance(name, str) and name in self.design.frame:
            return self.design.frame[name]
        if self.source is None:
            raise InputError(
                f"A saved or pickled fit holds only the model's columns, and {name!r} is not one "
                "of them. Pass data= where the call takes it, or fit again."
            )
        return column_of(self.source, name).iloc[self.design.positions]

    def require_data(self, call: str) -> None:
        if self.prior_only:
            raise InputError(f"{call} needs a posterior, and this fit has prior_only=True.")
