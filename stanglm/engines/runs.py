"""The one form in which every engine returns draws."""

from dataclasses import dataclass

from stanglm.common.arrays import Array


@dataclass(frozen=True)
class Program:
    """A Stan program. Its code has the included files written out."""

    name: str
    version: str
    code: str

    def __repr__(self) -> str:
        return f"Program({self.name!r}, version {self.version})"


@dataclass(frozen=True)
class Signals:
    """What an engine knows of a run that the draws do not show."""

    saturated: int = 0  # transitions that NUTS cut short at its greatest depth
    bfmi: float | None = None  # the least of any chain
    modes: str = ""  # where they lie, if there are several
    unweighed: bool = False  # whether some mode could not be given its share of the draws


@dataclass(frozen=True)
class Run:
    values: Array  # (chains, draws, parameters), on the reported scale
    diverging: Array  # (chains, draws); only NUTS can diverge
    sampler: str
    program: Program | None
    signals: Signals

    @property
    def divergences(self) -> int:
        return int(self.diverging.sum())
