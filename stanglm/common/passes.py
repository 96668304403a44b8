"""Passes over the partitions of a Dask DataFrame. Dask does all the scheduling."""

import uuid
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, working
from stanglm.common.settings import generator

Result = TypeVar("Result")

CHUNK_ROWS = 250_000  # so that a large partition needs little memory beside itself
MERGED = 8  # results at a time


def is_partitioned(data: object) -> bool:
    return hasattr(data, "map_partitions") and hasattr(data, "columns")


def only_columns(table: Any, names: Collection[str]) -> Any:
    """So that a file's other columns are never read."""
    return table[[column for column in table.columns if str(column) in names]]


def shared(value: object) -> Any:
    """One key of the graph, which each worker is sent once."""
    import dask

    return dask.delayed(value, name=f"stanglm-{uuid.uuid4().hex}", traverse=False)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """As Dask joins partitions, with the union of their categories."""
    from dask.dataframe.dispatch import concat

    return concat([frame for frame in frames if len(frame)] or frames[:1])


@dataclass(frozen=True)
class Pass(Generic[Result]):
    """`work` sees some rows, with a random stream that a repeat of its task repeats. It gives None
    for rows that hold nothing. `merge` makes one result of several, of a bounded size."""

    work: Callable[[pd.DataFrame, np.random.Generator], Result | None]
    merge: Callable[[list[Result]], Result]
    seed: int = 0

    def over(self, table: Any, label: str, show: bool | None = None) -> Result | None:
        from dask import delayed

        job = shared(self)
        parts = [delayed(Pass._of_partition)(job, p, i) for i, p in enumerate(table.to_delayed())]
        while len(parts) > 1:
            spans = blocks(len(parts), 1, MERGED)
            parts = [delayed(Pass._merged)(job, *parts[span]) for span in spans]
        label = f"{label}, over {table.npartitions:,} partitions"
        with working(label, show), warnings.catch_warnings():
            # The job may hold a sample of rows, which does not grow with the table.
            warnings.filterwarnings("ignore", "Sending large graph")
            found: Result | None = parts[0].compute()
        return found

    def _of_partition(self, partition: pd.DataFrame, number: int) -> Result | None:
        rng, found = generator(self.seed, f"partition {number}"), None
        for span in blocks(len(partition), 1, CHUNK_ROWS):
            found = self._merged(found, self.work(partition.iloc[span], rng))
        return found

    def _merged(self, *results: Result | None) -> Result | None:
        given = [result for result in results if result is not None]
        return self.merge(given) if len(given) > 1 else next(iter(given), None)


@dataclass(frozen=True)
class Lottery:
    """Rows drawn with chances in proportion to their sizes, at most so many from each stratum.

    A row's ticket is its size over a uniform number, and the highest tickets win. So the winners of
    several lotteries can be merged into those of all their rows.
    """

    frame: pd.DataFrame
    sizes: Array
    tickets: Array
    strata: Array  # labels
    most: int

    @classmethod
    def of(
        cls, frame: pd.DataFrame, sizes: Any, most: int, rng: np.random.Generator, strata: Any = 0
    ) -> "Lottery":
        sizes, strata, noise = np.broadcast_arrays(sizes, strata, 1 - rng.random(len(frame)))
        return cls(frame, sizes, sizes / noise, strata, most)._shortened()

    @classmethod
    def merged(cls, parts: list["Lottery"]) -> "Lottery":
        sizes, tickets, strata = map(
            np.concatenate, zip(*((p.sizes, p.tickets, p.strata) for p in parts), strict=True)
        )
        frame = joined([part.frame for part in parts])
        return cls(frame, sizes, tickets, strata, parts[0].most)._shortened()

    def winners(self) -> tuple[pd.DataFrame, Array]:
        """With the number of rows that each stands for. The best loser's ticket sets that."""
        places = self._places()
        bars = pd.Series(self.tickets * (places == self.most)).groupby(self.strata).transform("max")
        won = places < self.most
        return self.frame[won], np.maximum(1, bars.to_numpy() / self.sizes)[won]

    def _places(self) -> Array:
        order, places = np.argsort(-self.tickets), np.empty(len(self.tickets), dtype=int)
        places[order] = pd.Series(order).groupby(self.strata[order]).cumcount()
        return places

    def _shortened(self) -> "Lottery":
        kept = self._places() <= self.most
        arrays = self.sizes[kept], self.tickets[kept], self.strata[kept]
        return Lottery(self.frame[kept], *arrays, self.most)
