"""The highest point of the posterior, by Stan's optimizer."""

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import StanError
from stanglm.model import peak
from stanglm.model.coordinates import Coordinates
from stanglm.model.laplace import coordinates_at
from stanglm.model.layout import Parameters
from stanglm.model.marginal import Marginal
from stanglm.model.posterior import Model
from stanglm.model.search import hills
from stanglm.stan.data import stan_data
from stanglm.stan.executables import compiled
from stanglm.stan.processes import call_stan, read_table, workspace, write_json
from stanglm.stan.programs import program_for

CONTENDERS = 5  # how far below the best, in log density, a hill may seem and still be climbed


def highest_peak(model: Model) -> tuple[Parameters, Coordinates]:
    """With no Jacobian term, of a model without group terms, and the coordinates there."""
    search = hills(model, marginal=False)
    floor = max(map(search.height, search.found)) - CONTENDERS
    peaks = []
    for hill in (hill for hill in search.found if search.height(hill) > floor):
        coordinates, point = (
            coordinates_at(Marginal(search.solver, hill)),
            search.solver.point(hill),
        )
        kinked = model.priors.coefficients.laplace.any() and model.layout.has_scale
        for _ in range(4 if kinked else 1):
            point, converged = _optimize(coordinates, peak.sharpen(model, point))
        # The line search fails when it starts at the top, or meets a Laplace prior's kink.
        if not np.isfinite(np.hstack(point)).all() or not (converged or peak.is_top(model, point)):
            raise StanError(
                "Stan's optimizer stopped short of a mode. Use fit_glm, or a tighter prior."
            )
        peaks.append((point, coordinates))
    return max(peaks, key=lambda found: peak.log_joint(model, found[0]))


def _optimize(coordinates: Coordinates, start: Parameters) -> tuple[Parameters, bool]:
    """Where the optimizer stopped, and whether it says that it converged."""
    z, t, _ = coordinates.model.layout.split(coordinates.position_of(start)[0])
    with workspace(stan_data(coordinates)) as folder:
        executable = compiled(program_for(coordinates.model))
        write_json(folder / "start.json", {"b": z, "z": z, "t": t})

        def run() -> tuple[Array, bool]:
            fit = executable.optimize(
                folder / "data.json",
                inits=str(folder / "start.json"),
                jacobian=False,
                algorithm="lbfgs",
                tol_rel_obj=1.0,
                tol_rel_grad=1.0,
                require_converged=False,
                seed=1,
                sig_figs=17,
                output_dir=folder,
            )
            found = [name.split("[")[0] in ("b", "z", "t") for name in fit.column_names]
            said = "".join(path.read_text() for path in folder.glob("*stdout*.txt"))
            # It exits without an error on reaching its last iteration, so its words are read.
            return read_table(fit.csv_file, 1)[0, found], "Convergence detected" in said

        position, converged = call_stan(run, folder)
    return coordinates.parameters(position[None])[0], converged
