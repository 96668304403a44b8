"""Bayesian generalized linear models on Stan, with a second sampler to check the answer."""

from stanglm import datasets, samplers
from stanglm.checking import CrossCheck, crosscheck
from stanglm.errors import InputError, StanError, StanGLMWarning
from stanglm.fit import GLMFit, compare, load
from stanglm.fitting import fit_glm, fit_map
from stanglm.map_fit import MAPFit
from stanglm.model.distributions import (
    LKJ,
    Cauchy,
    Exponential,
    Flat,
    Laplace,
    MultivariateNormal,
    Normal,
    StudentT,
)

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "Cauchy",
    "CrossCheck",
    "Exponential",
    "Flat",
    "GLMFit",
    "InputError",
    "Laplace",
    "MAPFit",
    "MultivariateNormal",
    "Normal",
    "StanError",
    "StanGLMWarning",
    "StudentT",
    "compare",
    "crosscheck",
    "datasets",
    "fit_glm",
    "fit_map",
    "load",
    "samplers",
]
