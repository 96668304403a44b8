"""Every kind of outcome by SciPy alone, from the parameters as the manual defines them."""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special, stats

LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
INVERSES = {"zero": special.expit, "df": lambda eta: 1 + np.exp(eta)}
LEVELS = ["a", "b", "c", "d"]


class Table:
    """The outcomes 0, 1, ... with these chances."""

    def __init__(self, chances):
        self.chances = np.array(np.broadcast_arrays(*chances))
        self.codes = np.arange(len(chances)).reshape(-1, *[1] * (self.chances.ndim - 1))

    def logpmf(self, y):
        return np.log(np.sum(self.chances * (self.codes == y), axis=0))

    def cdf(self, y):
        return np.sum(self.chances * (self.codes <= y), axis=0)

    def sf(self, y):
        return np.sum(self.chances * (self.codes > y), axis=0)

    def rvs(self, random_state):
        noise = random_state.gumbel(size=self.chances.shape)
        return np.argmax(np.log(self.chances + 1e-300) + noise, axis=0)


@dataclass
class Ends:
    """0 and 1 with these chances, and otherwise `rest`, which may be held above zero."""

    rest: object
    zero: np.ndarray
    one: np.ndarray = 0
    truncated: bool = False

    @property
    def share(self):
        return (1 - self.zero - self.one) / (self.rest.sf(0) if self.truncated else 1)

    @np.errstate(all="ignore")
    def logpmf(self, y):
        is_count = hasattr(self.rest.dist, "pmf") and not self.truncated
        at_zero = self.zero + (self.share * self.rest.pmf(0) if is_count else 0)
        inside = np.log(self.share) + log_density(self.rest, y)
        at_one = (y == 1) & (self.one > 0)
        return np.select([y == 0, at_one], [np.log(at_zero), np.log(self.one)], inside)

    def sf(self, y):
        return self.share * self.rest.sf(y) + self.one * (y < 1)

    def cdf(self, y):
        below = self.rest.cdf(y) - self.truncated * self.rest.cdf(0)
        return self.zero + self.share * below + self.one * (y >= 1)

    def rvs(self, random_state):
        which, uniform = random_state.random((2, *np.shape(self.rest.mean())))
        rest = (
            self.rest.isf(uniform * self.rest.sf(0)) if self.truncated else self.rest.ppf(uniform)
        )
        return np.select([which < self.zero, which > 1 - self.one], [0, 1], rest)


def log_density(law, y):
    is_continuous = isinstance(getattr(law, "dist", None), stats.rv_continuous)
    return law.logpdf(y) if is_continuous else law.logpmf(y)


def law(family, link, eta, trials=1, **values):
    """`values` has each further parameter, with `cuts` and the levels' `others` as lists."""
    get, mean = values.get, LINKS[link].cdf(eta) if link in LINKS else np.exp(eta)
    for prefix in ("hurdle_", "zero_inflated_"):
        if family.startswith(prefix):
            rest = law(family.removeprefix(prefix), link, eta, **values)
            return Ends(rest, get("zero"), truncated=prefix == "hurdle_")
    size = 1 / get("dispersion", 1)
    beta = partial(stats.beta, mean * size, (1 - mean) * size)
    return {
        "binomial": lambda: stats.binom(trials, mean),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(size, size / (size + mean)),
        "gamma": lambda: stats.gamma(size, scale=mean / size),
        "gaussian": lambda: stats.norm(eta, get("sigma")),
        "student_t": lambda: stats.t(get("df"), eta, get("sigma")),
        "lognormal": lambda: stats.lognorm(get("sigma"), scale=mean),
        "weibull": lambda: stats.weibull_min(get("shape"), scale=mean),
        "beta": beta,
        "beta_binomial": lambda: stats.betabinom(trials, *beta.args),
        "ordered_beta": lambda: Ends(
            beta(), special.expit(get("cuts")[0] - eta), special.expit(eta - get("cuts")[1])
        ),
        "ordinal": lambda: _ordered(LINKS[link], [cut - eta for cut in get("cuts")]),
        "categorical": lambda: Table(special.softmax(np.broadcast_arrays(eta, *get("others")), 0)),
    }[family]()


def _ordered(latent, cuts):
    ends = zip([-np.inf, *cuts], [*cuts, np.inf], strict=True)
    return Table(
        [
            np.where(a > 0, latent.sf(a) - latent.sf(b), latent.cdf(b) - latent.cdf(a))
            for a, b in ends
        ]
    )


@dataclass(frozen=True)
class Outcome:
    family: str
    link: str
    parameters: tuple[str, ...] = ()  # the further ones that can have a formula
    options: dict = field(default_factory=dict)

    @property
    def arguments(self):
        return {"family": self.family, "link": self.link, **self.options}

    @property
    def cuts(self):
        levels = {"ordinal": LEVELS, "ordered_beta": ["0", "between", "1"]}.get(self.family, [])
        return [f"cut[{a}|{b}]" for a, b in pairwise(levels)]

    def law(self, data, eta, **values):
        if "se" in self.options:
            values["sigma"] = data["se"].to_numpy()
        return law(self.family, self.link, eta, data["n"].to_numpy(), **values)

    def draw(self, rng, count, eta, **values):
        """The columns y, n (trials), se and seen (an event)."""
        data = pd.DataFrame({"n": rng.integers(2, 9, count), "se": rng.choice([0.4, 0.9], count)})
        y, end = self.law(data, eta, **values).rvs(random_state=rng), rng.uniform(0.5, 6, count)
        if "event" in self.options:
            y, data["seen"] = np.minimum(y, end), y <= end
        if "censor_at" in self.options:
            y = y.clip(*self.options["censor_at"])
        if self.family in ("ordinal", "categorical"):
            y = pd.Categorical.from_codes(y, LEVELS[: 3 + bool(self.cuts)], ordered=True)
        if self.family == "beta":
            y = y.clip(1e-300, 1 - 1e-16)
        return data.assign(y=y)

    def log_likelihood(self, data, eta, **values):
        found, y = self.law(data, eta, **values), data["y"]
        y = (y.cat.codes if y.dtype == "category" else y).to_numpy()
        low, high = self.options.get("censor_at", (None, None))
        above = ~data["seen"].to_numpy() if "event" in self.options else y == high
        if not (above | (y == low)).any():
            return log_density(found, y)
        return np.select([above, y == low], [found.logsf(y), found.logcdf(y)], found.logpdf(y))


EVENT = {"event": "seen"}
OUTCOMES = {
    **{f"ordinal {link}": Outcome("ordinal", link) for link in LINKS},
    "zero-inflated poisson": Outcome("zero_inflated_poisson", "log", ("zero",)),
    "zero-inflated negative binomial": Outcome(
        "zero_inflated_negative_binomial", "log", ("zero", "dispersion")
    ),
    "hurdle poisson": Outcome("hurdle_poisson", "log", ("zero",)),
    "hurdle negative binomial": Outcome("hurdle_negative_binomial", "log", ("zero", "dispersion")),
    "hurdle gamma": Outcome("hurdle_gamma", "log", ("zero", "dispersion")),
    "hurdle lognormal": Outcome("hurdle_lognormal", "log", ("zero", "sigma")),
    "student t": Outcome("student_t", "identity", ("sigma", "df")),
    "lognormal": Outcome("lognormal", "log", ("sigma",)),
    "known errors": Outcome("gaussian", "identity", (), {"se": "se"}),
    "student t, known errors": Outcome("student_t", "identity", ("df",), {"se": "se"}),
    "weibull": Outcome("weibull", "log", ("shape",)),
    "weibull, event": Outcome("weibull", "log", ("shape",), EVENT),
    "lognormal, event": Outcome("lognormal", "log", ("sigma",), EVENT),
    "gamma, event": Outcome("gamma", "log", ("dispersion",), EVENT),
    "gaussian, limits": Outcome("gaussian", "identity", ("sigma",), {"censor_at": (-0.5, 1.5)}),
    "student t, limit": Outcome(
        "student_t", "identity", ("sigma", "df"), {"censor_at": (None, 1.5)}
    ),
    "lognormal, limit": Outcome("lognormal", "log", ("sigma",), {"censor_at": (0.7, None)}),
    "beta": Outcome("beta", "logit", ("dispersion",)),
    "ordered beta": Outcome("ordered_beta", "logit", ("dispersion",)),
    "beta-binomial": Outcome("beta_binomial", "logit", ("dispersion",), {"trials": "n"}),
    "categorical": Outcome("categorical", "logit"),
}


def values_at(outcome, data, draw):
    """The arguments of its law, from one draw of a model of x, f, offset(log(t)) and (1 | g)."""

    def linear(prefix, offset=0):
        columns = {"Intercept": 1, "x": data.x, "f[T.q]": data.f == "q"}
        effects = [draw.get(f"{prefix}1|g[{g}]", 0) for g in data.g]
        fixed = sum(draw.get(prefix + name, 0) * column for name, column in columns.items())
        return np.asarray(fixed + offset + np.array(effects), dtype=float)

    if outcome.family == "categorical":
        return {"eta": linear("a~"), "others": [linear(f"{k}~", np.log(data.t)) for k in "bc"]}
    values = {"eta": linear("", np.log(data.t)), "cuts": [draw[name] for name in outcome.cuts]}
    for name in outcome.parameters:
        values[name] = (
            draw[name] if name in draw else INVERSES.get(name, np.exp)(linear(f"{name}~"))
        )
    return values
