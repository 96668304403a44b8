"""Does a wider female horseshoe crab attract satellite males? Two priors, the MLE and the MAP.

Writes three pictures to the working directory. Data: Brockmann (1996), Ethology 102, 1-21.
"""

import pandas as pd

import stanglm

crabs = stanglm.datasets.crabs()
formula = "y ~ width + color"

vague = stanglm.fit_glm(formula, crabs, "uninformative", seed=1)
tight = stanglm.fit_glm(formula, crabs, "informative", seed=1)
print(vague, tight, sep="\n\n")

# Normal(0, 1) cannot reach an intercept near -12, so it drags the slope of width down with it.
side_by_side = {
    "uninformative": vague.summary()["mean"],
    "informative": tight.summary()["mean"],
    "MLE": vague.mle().params,
    "MAP": stanglm.fit_map(formula, crabs, "uninformative").params,
}
print("", pd.DataFrame(side_by_side).round(3), sep="\n")

vague.plot_posterior(
    "width", label="uninformative", others={"informative": tight}, mle=True
).savefig("crabs_width.png")
vague.plot_pair().savefig("crabs_pairs.png")
vague.plot_autocorr().savefig("crabs_autocorrelation.png")
