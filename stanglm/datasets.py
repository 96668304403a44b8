"""Example data."""

from importlib.resources import files

import pandas as pd

__all__ = ["crabs"]


def crabs() -> pd.DataFrame:
    """173 female horseshoe crabs, and the satellite males around each.

    `color` and `spine` are labels, `width` is in cm and `weight` in grams. `satell` counts the
    satellites, and `y` is 1 if there were any.

    From Brockmann (1996), Ethology 102, 1-21, as tabulated in Agresti, Categorical Data Analysis.
    The values are those of the R package rsq, with the codes spelled out.
    """
    with (files("stanglm") / "data" / "crabs.csv").open("rb") as file:
        return pd.read_csv(file)
