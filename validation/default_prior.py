"""Whether the default prior leaves real binary regressions alone.

    python -m validation.default_prior [--tables 60]

The tables and models are chosen by the rule of the sweep. Those with separation or collinearity
have no maximum likelihood estimate, and are passed over.
"""

import argparse
import warnings
from itertools import islice

import stanglm
from validation.sweep import propose, tables

LINKS = ["logit", "probit", "cloglog"]


def fits():
    for position, (package, name, data, rng) in enumerate(tables()):
        if model := propose(data, "binomial", False, rng):
            try:
                fit = stanglm.fit_glm(model[0], data, link=LINKS[position % 3], seed=1, **model[1])
            except stanglm.InputError:
                continue
            if "Only the prior keeps" not in " ".join(str(fit).split()):
                yield f"{package}/{name}: {model[0]}", fit


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tables", type=int, default=60)
    warnings.simplefilter("ignore")
    count = misses = ruled = 0
    for name, fit in islice(fits(), parser.parse_args().tables):
        table = fit.summary().assign(mle=fit.mle().params)
        outside = table[~table["mle"].between(table["lower"], table["upper"])]
        count, misses = count + len(table), misses + len(outside)
        ruled += "is driving" in str(fit)
        if len(outside):
            print(name, outside[["median", "lower", "upper", "mle"]], sep="\n")
    print(f"The 95% interval misses the MLE for {misses} of {count} coefficients.")
    print(f"{ruled} fits say that the prior is driving an estimate.")


if __name__ == "__main__":
    main()
