"""A fit as one netCDF file: arrays and JSON, with no pickle."""

import hashlib
import json
import os
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanglm.arrays import Array
from stanglm.design.build import assemble_design
from stanglm.design.columns import label_of
from stanglm.design.formula import read_formula
from stanglm.design.frames import ResponseOptions
from stanglm.errors import InputError
from stanglm.model.build import build_model
from stanglm.model.distributions import Form, Independent
from stanglm.model.families import find_family
from stanglm.model.priors import PriorRow, Priors
from stanglm.results import format_1
from stanglm.results.posterior import Posterior
from stanglm.results.stored_values import decode, decode_index, encode, encode_index

FORMAT = 2


def save(
    path: str | os.PathLike[str], posterior: Posterior, record: dict[str, Any], diverging: Array
) -> None:
    """`record` is plain data about the run, which `load` hands back."""
    design, priors, family = posterior.design, posterior.model.priors, posterior.model.family
    columns = [  # without the labels that only dropped rows had
        encode(column.cat.remove_unused_categories() if column.dtype == "category" else column)
        for _, column in design.frame.items()
    ]
    levels = encode_index(design.frame.index)
    success = design.options.success
    description = {
        "formula": design.formula.text,
        "family": [family.name, family.link],
        "options": asdict(design.options)
        | {"success": None if success is None else label_of(success)},
        "prior_only": posterior.prior_only,
        "dropped": design.dropped,
        "state": design.state,
        "names": posterior.model.layout.names,
        "columns": {name: form for name, (_, form) in zip(design.frame, columns, strict=True)},
        "index": [form for _, form in levels],
        "priors": {
            "coefficients": priors.coefficients.forms,
            "scales": priors.scales.forms,
            "scale_powers": priors.scale_powers,
            "lkj_shapes": priors.lkj_shapes,
            "slope_centres": priors.slope_centres,
            "rows": priors.rows,
        },
        "record": record,
    }
    text = json.dumps(description, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    variables = {
        "description": ("byte", np.frombuffer(text.encode(), np.uint8)),
        "draws": (("chain", "draw", "parameter"), posterior.values),
        "diverging": (("chain", "draw"), diverging.astype(np.int8)),
        "prior_basis": (("prior", "coefficient"), priors.basis),
        **{f"column_{i}": ("row", values) for i, (values, _) in enumerate(columns)},
        **{f"index_{i}": ("row", values) for i, (values, _) in enumerate(levels)},
    }
    dataset = xr.Dataset(variables)
    dataset.attrs = {"stanglm_format": FORMAT, "checksum": _checksum(dataset)}
    _write_whole(Path(path).expanduser().resolve(), dataset.to_netcdf(engine="h5netcdf"))


def _write_whole(target: Path, content: memoryview) -> None:
    """A failure at any point leaves what was there."""
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> tuple[Posterior, dict[str, Any], Array]:
    with Path(path).expanduser().open("rb") as file:
        try:
            dataset = xr.load_dataset(file, engine="h5netcdf", decode_cf=False)
            version = int(dataset.attrs["stanglm_format"])
            if version > FORMAT:
                raise InputError(
                    f"{path} has format {version}, from a newer stanglm. This one reads formats "
                    f"up to {FORMAT}: upgrade it."
                )
            if dataset.attrs["checksum"] != _checksum(dataset):
                raise ValueError("its checksum does not match")
            saved = json.loads(dataset["description"].to_numpy().tobytes())
            return _rebuild(dataset, format_1.convert(saved) if version == 1 else saved)
        except InputError:
            raise
        except Exception as error:  # a damaged file can fail in any way, anywhere in the reader
            raise InputError(
                f"{path} is damaged, or is not a fit saved by stanglm: {error!r}."
            ) from error


def _rebuild(dataset: xr.Dataset, saved: dict[str, Any]) -> tuple[Posterior, dict[str, Any], Array]:
    levels = [(dataset[f"index_{i}"].to_numpy(), form) for i, form in enumerate(saved["index"])]
    columns = {
        name: decode(dataset[f"column_{i}"].to_numpy(), form).array
        for i, (name, form) in enumerate(saved["columns"].items())
    }
    frame = pd.DataFrame(columns, index=decode_index(levels))
    formula = read_formula(saved["formula"], saved["columns"])
    options = ResponseOptions(**saved["options"])
    design = assemble_design(
        formula, options, frame, np.arange(len(frame)), saved["dropped"], saved["state"]
    )
    stated = saved["priors"]
    priors = Priors(
        dataset["prior_basis"].to_numpy(),
        Independent([Form(*form) for form in stated["coefficients"]]),
        Independent([Form(*form) for form in stated["scales"]]),
        np.array(stated["scale_powers"], dtype=float),
        stated["lkj_shapes"],
        [np.array(centre) for centre in stated["slope_centres"]],
        [PriorRow(*row) for row in stated["rows"]],
    )
    model = build_model(design, find_family(*saved["family"]), priors, saved["prior_only"])
    if model.layout.names != saved["names"]:
        raise ValueError("its parameters do not match its formula")
    posterior = Posterior(design, model, dataset["draws"].to_numpy())
    return posterior, saved["record"], dataset["diverging"].to_numpy() > 0


def _checksum(dataset: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset)):
        values = dataset[name].to_numpy()
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
