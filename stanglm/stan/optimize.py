"""The posterior mode, by Stan's optimizer."""

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import StanError
from stanglm.model.coordinates import Coordinates
from stanglm.model.layout import Parameters
from stanglm.stan.data import stan_data
from stanglm.stan.executables import compiled
from stanglm.stan.processes import call_stan, read_table, workspace, write_json
from stanglm.stan.programs import program_for


def optimize(coordinates: Coordinates, start: Parameters) -> Parameters:
    """The mode near `start`, with no Jacobian term, of a model without group terms."""
    position = coordinates.position_of(start)[0]
    z, t, _ = coordinates.model.layout.split(position)
    with workspace(stan_data(coordinates)) as folder:
        executable = compiled(program_for(coordinates.model))
        write_json(folder / "start.json", {"b": z, "z": z, "t": t})

        def run() -> Array:
            # The line search fails when it starts at the mode, or meets a Laplace prior's kink.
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
            return read_table(fit.csv_file, 1)[0, found]

        position = call_stan(run, folder)
    if not np.isfinite(position).all():
        raise StanError("Stan's optimizer found no mode. Use fit_glm, or a tighter prior.")
    return coordinates.parameters(position[None])[0]
