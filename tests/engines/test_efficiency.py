"""How much work NUTS needs, in counts that do not depend on the machine."""

import pytest

from benchmarks.cases import all_draws, least_ess
from stanglm import fit_glm
from stanglm.engines.stan import nuts
from tests.support import table

# The table, formula and family; the first plan's warm-up; the most gradients an effective draw.
CASES = [
    ("carData/Wells", "switch ~ distance * arsenic + education", "binomial", 30, 4.6),
    ("mlmRev/Contraception", "use ~ age + urban + (1 | district)", "binomial", 40, 14),
    ("lme4/sleepstudy", "Reaction ~ Days + (Days | Subject)", "gaussian", 40, 16),
    ("MASS/quine", "Days ~ Eth + Sex + Age", "negative_binomial", 30, 4.6),
    ("datasets/airquality", "Wind ~ Temp + Month", "gamma", 30, 4.6),
    ("MASS/epil", "y ~ lbase + trt + (1 | subject)", "poisson", 40, 14),
]


@pytest.mark.parametrize(("name", "formula", "family", "warmup", "most"), CASES)
def test_gradients_for_each_effective_draw(name, formula, family, warmup, most, monkeypatch):
    real, gradients = nuts.read_table, []

    def counting(*arguments):
        names, draws = real(*arguments)
        gradients.append(draws[:, names.index("n_leapfrog__")].sum())
        return names, draws

    monkeypatch.setattr(nuts, "read_table", counting)
    fits = [fit_glm(formula, table(*name.split("/")), family=family, seed=s) for s in range(3)]
    assert sum(f"by NUTS, {warmup} warm-up;" in str(fit) for fit in fits) >= 2
    assert sum(gradients) / sum(least_ess(all_draws(fit)) for fit in fits) < most
