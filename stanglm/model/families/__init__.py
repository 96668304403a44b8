"""The families. A new one is a class listed here and a function in Stan."""

from stanglm.errors import require_choice
from stanglm.model.families.base import Family
from stanglm.model.families.binomial import Binomial, CLogLog, Logit, Probit
from stanglm.model.families.gaussian import Gaussian
from stanglm.model.families.log_link import Gamma, NegativeBinomial, Poisson

__all__ = ["FAMILIES", "Binomial", "Family", "Gaussian", "Probit", "find_family"]

# A family's first link is its default.
FAMILIES = (Logit(), Probit(), CLogLog(), Poisson(), NegativeBinomial(), Gamma(), Gaussian())


def find_family(name: str, link: str | None) -> Family:
    require_choice("family", name, [*dict.fromkeys(f.name for f in FAMILIES), "bernoulli"])
    name = "binomial" if name == "bernoulli" else name
    by_link = {family.link: family for family in FAMILIES if family.name == name}
    if link is not None:
        require_choice(f"For family={name!r}, link", link, by_link)
    return by_link[link or next(iter(by_link))]
