"""Write the fits of the current format, and what they must give. Run once for each new format."""

import json
from pathlib import Path

import stanglm
from stanglm.results.files.storage import FORMAT

crabs = stanglm.datasets.crabs().assign(
    site=lambda frame: frame.index % 6, big=lambda frame: frame.weight > 2500, w=2
)
fits = {
    f"format_{FORMAT}": stanglm.fit_glm("y ~ width + color", crabs, chains=2, draws=500, seed=1),
    f"format_{FORMAT}_groups": stanglm.fit_glm(
        "satell ~ bs(width, df=3) + cr(weight, df=2) + C(spine, Sum) + big"
        " + offset(log(w)) + (scale(width) | site)",
        crabs[:90],
        {"big": stanglm.Laplace(0, 1)},
        family="negative_binomial",
        freq_weights="w",
        chains=2,
        draws=100,
        seed=1,
    ),
}
if FORMAT > 1:
    formulas = ["weight ~ width + (1 | site)", "sigma ~ cr(width, df=2) + (1 | site)"]
    fits[f"format_{FORMAT}_sigma"] = stanglm.fit_glm(
        formulas, crabs[:90], family="gaussian", chains=2, draws=100, seed=1
    )
    fits[f"format_{FORMAT}_flexible"] = stanglm.fit_glm(
        "weight ~ s(width, k=5, by=big) + s(site, period=6) + color + spine",
        crabs[:40],
        {"color": stanglm.Horseshoe(1)},
        family="gaussian",
        chains=2,
        draws=100,
        seed=1,
    )
if FORMAT == 1:  # what later formats read in another way, or refuse
    tied = crabs[:40].assign(width=crabs.width.clip(upper=26)).rename_axis([("crab", 1)])
    for name, formula in {
        "grammar": "satell ~ width - (1) + (big - color) + offset(sign(satell))"
        " + (0 + (1 + w) | site)",
        "response": "satell ~ width + (satell | site)",
        "splines": "satell ~ cr(weight, df=5) + bs(width, df=5) + bs(site, knots=[2, 5]) - 1",
        "two_places": "satell ~ cr(weight, df=3) + (0 + cr(weight, df=3) | site)",
    }.items():
        fits[f"format_1_{name}"] = stanglm.fit_glm(
            formula, tied, family="poisson", method="mh", chains=2, draws=20, seed=1
        )
for name, fit in fits.items():
    fit.save(Path(__file__).with_name(f"{name}.nc"))
    new = fit._posterior.source[:3]
    expected = {
        "means": fit.summary()["mean"].to_dict(),
        "priors": fit.prior_summary()["prior"].to_dict(),
        "new": new.to_dict("list"),
        "predictions": fit.predict()["mean"][:3].tolist(),
    }
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n")
