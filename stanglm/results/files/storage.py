"""A fit as one netCDF file: arrays and JSON, with no pickle."""

import hashlib
import json
import os
import uuid
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanglm.common.settings import Settings
from stanglm.engines.diagnostics import diagnose
from stanglm.engines.runs import Program, Run, Signals
from stanglm.engines.sampling import Sampled
from stanglm.errors import InputError
from stanglm.families import find_family
from stanglm.formula.cleaning import label_of
from stanglm.formula.design import assemble_design
from stanglm.formula.frames import ResponseOptions
from stanglm.formula.parsing import read_formula
from stanglm.model.building import unfinished_model
from stanglm.model.horseshoes import with_horseshoes
from stanglm.model.joint_priors import ON_LINK
from stanglm.priors.distributions import Form
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.results.files import format_1
from stanglm.results.files.stored_values import decode, decode_index, encode, encode_index
from stanglm.results.posterior import Fitted, Posterior
from stanglm.terms.term import NO_PRIOR

FORMAT = 2
STATISTIC = "statistic_"


def save(path: str | os.PathLike[str], fit: Fitted) -> None:
    posterior, sampled, run = fit._posterior, fit._sampled, fit._sampled.run
    design, family = posterior.design, posterior.model.family
    priors = [term.prior for term in posterior.model.terms if term.prior.rows]
    columns = [  # without the labels that only dropped rows had
        encode(column.cat.remove_unused_categories() if column.dtype == "category" else column)
        for _, column in design.frame.items()
    ]
    levels = encode_index(design.frame.index)
    success = design.options.success
    description = {
        "formula": design.formula.texts,
        "family": [family.name, family.link.name],
        "options": asdict(design.options)
        | {"success": None if success is None else label_of(success)},
        "prior_only": posterior.prior_only,
        "dropped": design.dropped,
        "n_rows": design.n_rows,
        "state": design.state,
        "names": posterior.model.layout.names,
        "columns": {name: form for name, (_, form) in zip(design.frame, columns, strict=True)},
        "index": [form for _, form in levels],
        "priors": [[prior.independent.forms, prior.rows] for prior in priors],
        "horseshoes": {term.label: term.members for term in posterior.model.horseshoes},
        "record": {
            "settings": asdict(sampled.settings),
            "sampler": run.sampler,
            "program": run.program and asdict(run.program),
            "signals": asdict(run.signals),
            "seconds": sampled.seconds,
            "notes": fit._notes,
        },
    }
    text = json.dumps(description, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    variables = {
        "description": ("byte", np.frombuffer(text.encode(), np.uint8)),
        "draws": (("chain", "draw", "parameter"), posterior.values),
        "diverging": (("chain", "draw"), run.diverging.astype(np.int8)),
        **{f"{STATISTIC}{k}": (("chain", "draw"), each) for k, each in run.statistics.items()},
        **{f"basis_{i}": ((f"to_{i}", f"of_{i}"), p.basis) for i, p in enumerate(priors)},
        **{f"column_{i}": ("row", values) for i, (values, _) in enumerate(columns)},
        **{f"index_{i}": ("row", values) for i, (values, _) in enumerate(levels)},
    }
    if design.weights is not None:
        variables["weights"] = "row", design.weights
    if posterior.model.ties is not None:
        variables["ties"] = ("tied", "coefficient"), posterior.model.ties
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


def load(path: str | os.PathLike[str]) -> tuple[Posterior, Sampled, list[str]]:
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
            if version == 1:
                format_1.convert(dataset, saved)
            return _rebuild(dataset, saved)
        except InputError:
            raise
        except Exception as error:  # a damaged file can fail in any way, anywhere in the reader
            raise InputError(
                f"{path} is damaged, or is not a fit saved by stanglm: {error!r}."
            ) from error


def _rebuild(dataset: xr.Dataset, saved: dict[str, Any]) -> tuple[Posterior, Sampled, list[str]]:
    levels = [(dataset[f"index_{i}"].to_numpy(), form) for i, form in enumerate(saved["index"])]
    columns = {
        name: decode(dataset[f"column_{i}"].to_numpy(), form).array
        for i, (name, form) in enumerate(saved["columns"].items())
    }
    frame = pd.DataFrame(columns, index=decode_index(levels))
    family = find_family(*saved["family"])
    formula = read_formula(saved["formula"], saved["columns"], family.with_formulas)
    options = ResponseOptions(**saved["options"])
    weights = dataset["weights"].to_numpy() if "weights" in dataset else None
    design = assemble_design(
        formula, options, frame, np.arange(len(frame)), saved["dropped"], saved["state"], weights
    )
    design = replace(design, n_rows=saved.get("n_rows", len(frame)))
    shown = (PriorRow(*row) for _, rows in saved["priors"] for row in rows)
    joint = [row.parameter for row in shown if row.applies_to == ON_LINK]
    model, priors = unfinished_model(design, family, saved["prior_only"], joint), {}
    model = with_horseshoes(model, saved.get("horseshoes", {}))
    for i, (forms, rows) in enumerate(saved["priors"]):
        independent, rows = Independent([Form(*f) for f in forms]), [PriorRow(*r) for r in rows]
        priors[rows[0].parameter] = Prior(dataset[f"basis_{i}"].to_numpy(), independent, rows)
    terms = (replace(t, prior=priors.get(next(chain(*t.names), ""), NO_PRIOR)) for t in model.terms)
    ties = dataset["ties"].to_numpy() if "ties" in dataset else None
    model = replace(model, terms=tuple(terms), ties=ties)
    if model.layout.names != saved["names"]:
        raise ValueError("its parameters do not match its formula")
    record, values = saved["record"], dataset["draws"].to_numpy()
    program = record["program"] and Program(**record["program"])
    signals = Signals(**record["signals"])
    kept = (name for name in map(str, dataset) if name.startswith(STATISTIC))
    statistics = {name.removeprefix(STATISTIC): dataset[name].to_numpy() for name in kept}
    diverging = dataset["diverging"].to_numpy() > 0
    run = Run(values, diverging, record["sampler"], program, signals, statistics)
    settings = Settings(**record["settings"])
    sampled = Sampled(run, diagnose(run, model.layout), settings, record["seconds"])
    return Posterior(design, model, values), sampled, record["notes"]


def _checksum(dataset: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset)):
        values = dataset[name].to_numpy()
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
