"""Are the counts of satellite males overdispersed? Writes overdispersion.png.

Data: Brockmann (1996), Ethology 102, 1-21.
"""

import stanglm

crabs = stanglm.datasets.crabs()
fits = {
    family: stanglm.fit_glm("satell ~ width + color", crabs, family=family, seed=1)
    for family in ("poisson", "negative_binomial")
}

# The data have far more zeros and spread than the Poisson fit can simulate.
print(fits["poisson"].check().round(2), end="\n\n")
print(fits["negative_binomial"].summary().loc[["dispersion"], :"upper"].round(2), end="\n\n")
print(stanglm.compare(fits).round(1))
fits["poisson"].plot_check().savefig("overdispersion.png")
