"""One posterior by Stan's NUTS, Metropolis-Hastings and Gibbs. Writes three_samplers.png."""

import pandas as pd

import stanglm

fit = stanglm.fit_glm("y ~ width + color", stanglm.datasets.crabs(), "uninformative", seed=1)
check = fit.crosscheck()
print(check, end="\n\n")
print(pd.DataFrame({method: f.summary()["mean"] for method, f in check.fits.items()}).round(3))
check.plot().savefig("three_samplers.png")
