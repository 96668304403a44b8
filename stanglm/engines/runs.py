"""The one form in which every engine returns draws."""

from dataclasses import dataclass, field

from stanglm.common.arrays import Array
from stanglm.common.views import View, Viewed


@dataclass(frozen=True, repr=False)
class Program(Viewed):
    """A Stan program. Its code has the included files written out."""

    name: str
    version: str
    code: str

    def __str__(self) -> str:
        return f"{self.name}.stan, version {self.version}"

    def _view(self) -> View:
        return View({"Program": str(self)})


@dataclass(frozen=True)
class Signals:
    """What an engine knows of a run that the draws do not show."""

    saturated: int = 0  # transitions that NUTS cut short at its greatest depth
    bfmi: float | None = None  # the least of any chain
    modes: str = ""  # where they lie, if there are several
    unweighed: bool = False  # whether some mode could not be given its share of the draws
    folding_error: float = 0.0
    rows_kept: int = 0  # by a fold


@dataclass(frozen=True)
class Run:
    values: Array  # (chains, draws, parameters), on the reported scale
    diverging: Array  # (chains, draws); only NUTS can diverge
    sampler: str
    program: Program | None
    signals: Signals
    statistics: dict[str, Array] = field(default_factory=dict)  # of NUTS, by ArviZ's names

    @property
    def divergences(self) -> int:
        return int(self.diverging.sum())
