"""The highest point of the posterior, by Stan's optimizer."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stanglm.common.arrays import Array
from stanglm.engines.stan.data import stan_data
from stanglm.engines.stan.executables import compiled
from stanglm.engines.stan.processes import workspace, write_json
from stanglm.engines.stan.programs import program_for
from stanglm.engines.stan.running import call_stan, read_table
from stanglm.errors import InputError, StanError
from stanglm.model.statement import Model
from stanglm.precondition import peak
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.influence import require_fall
from stanglm.precondition.laplace import coordinates_at
from stanglm.precondition.marginal import Marginal
from stanglm.precondition.search import hills
from stanglm.terms.term import Point

CONTENDERS = 5  # how far below the best, in log density, a hill may seem and still be climbed


def highest_peak(model: Model) -> tuple[Point, Coordinates]:
    """With no Jacobian term, of a model without group terms, and the coordinates there."""
    search = hills(model, marginal=False)
    floor = max(map(search.height, search.found)) - CONTENDERS
    peaks = []
    for hill in (hill for hill in search.found if search.height(hill) > floor):
        coordinates = coordinates_at(Marginal(search.solver, hill))
        point = search.solver.point(hill)
        coordinates = replace(coordinates, share=0 * coordinates.share)  # linear, so no Jacobian
        if not model.has_default_cuts:
            coordinates = replace(coordinates, bend=coordinates.bend.straightened)
        kinked = model.coefficient_prior.laplace.any() and search.hypers.size
        for _ in range(4 if kinked else 1):
            point, converged = _optimize(coordinates, peak.sharpen(search.hypers, point))
        require_fall(coordinates, point, least=1e-3)
        # The line search fails when it starts at the top, or meets a Laplace prior's kink.
        if not np.isfinite(np.hstack(point)).all() or not (
            converged or peak.is_top(search.hypers, point)
        ):
            prior = model.coefficient_prior
            if (model.scale_prior.rise < 0).any() or (np.minimum(prior.a, prior.b - prior.a) < 0)[
                prior.skewed & (prior.c == 0)
            ].any():
                raise InputError(
                    "A Beta or a Gamma with a shape below 1 is infinite at its limit, so there may "
                    "be no mode. Use fit_glm, or a shape of 1 or more."
                )
            raise StanError(
                "Stan's optimizer stopped short of a mode. Use fit_glm, or a tighter prior."
            )
        peaks.append((point, coordinates))
    return max(peaks, key=lambda found: peak.log_joint(model, found[0]))


def _optimize(coordinates: Coordinates, start: Point) -> tuple[Point, bool]:
    """Where the optimizer stopped, and whether it says that it converged."""
    z, t, _ = coordinates.split(coordinates.position_of(start)[0])
    with workspace(stan_data(coordinates)) as folder:
        executable = compiled(program_for(coordinates.model))
        write_json(folder / "start.json", {"z": z, "t": t, "e": []})

        def run() -> None:
            executable.optimize(
                folder / "data.json",
                inits=str(folder / "start.json"),
                jacobian=False,
                algorithm="lbfgs",
                tol_rel_obj=1.0,
                tol_rel_grad=1.0,
                seed=1,
                sig_figs=17,
                output_dir=folder,
            )

        def read(outputs: list[Path]) -> tuple[Array, bool]:
            names, table = read_table(outputs[0], 1)
            found = [name.split(".")[0] in ("z", "t") for name in names]
            said = "".join(path.read_text() for path in folder.glob("*stdout*.txt"))
            # It exits without an error on reaching its last iteration, so its words are read.
            return table[0, found], "Convergence detected" in said

        position, converged = call_stan(run, read, folder, harmless="Line search failed")
    return coordinates.point(position[None])[0], converged
