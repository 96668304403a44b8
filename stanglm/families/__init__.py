"""The outcome distributions. A subclass of Family in a file of this folder is found unasked."""

import pkgutil
from importlib import import_module
from inspect import isabstract

from stanglm.errors import require_choice
from stanglm.families.family import Family

# A file whose name starts with an underscore is left until it is needed.
_NAMES = [m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_")]
FAMILIES: list[Family] = [
    family
    for module in (import_module(f"{__name__}.{name}") for name in _NAMES)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Family) and kind.__module__ == module.__name__
    if not isabstract(kind)
    for family in kind.variants()
]


def find_family(name: str, link: str | None) -> Family:
    require_choice("family", name, [*dict.fromkeys(f.name for f in FAMILIES), "bernoulli"])
    name = "binomial" if name == "bernoulli" else name
    by_link = {family.link.name: family for family in FAMILIES if family.name == name}
    if link is not None:
        require_choice(f"For family={name!r}, link", link, by_link)
    return by_link[link or next(iter(by_link))]
