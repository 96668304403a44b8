"""Nesting success of male sparrows by wingspan: python sparrows.py sparrows.csv

The file has the columns `success` and `ws` (cm). It is `msparrownest.dat` of Hoff (2009),
A First Course in Bayesian Statistical Methods, page 244, and is not distributed here.
"""

import sys

import pandas as pd

from stanglm import Normal, fit_glm

if len(sys.argv) != 2:
    sys.exit(__doc__)

vague = Normal(0, 1e5)
fit = fit_glm("success ~ ws", pd.read_csv(sys.argv[1]), {"Intercept": vague, "ws": vague}, seed=1)
print(fit)

odds = fit.summary(exponentiate=True).loc["ws"]
print(f"\nOdds ratio per cm: {odds['median']:.2f} ({odds['lower']:.2f} to {odds['upper']:.2f})")
p = fit.predict({"ws": [13.7]}).iloc[0]
print(f"Probability of nesting at 13.7 cm: {p['mean']:.2f} ({p['lower']:.2f} to {p['upper']:.2f})")
