"""Bayesian generalized linear models on Stan, with a second sampler to check the answer."""

from stanglm import datasets, samplers
from stanglm.errors import InputError, StanError, StanGLMWarning
from stanglm.fitting import fit_glm, fit_map
from stanglm.glm_fit import GLMFit, compare, load
from stanglm.map_fit import MAPFit
from stanglm.priors.distributions import (
    LKJ,
    Beta,
    Cauchy,
    Exponential,
    Flat,
    Gamma,
    Horseshoe,
    Laplace,
    MultivariateNormal,
    Normal,
    StudentT,
)
from stanglm.results.checking.cross_check import CrossCheck, crosscheck
from stanglm.results.estimates.summaries import summarize

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "Beta",
    "Cauchy",
    "CrossCheck",
    "Exponential",
    "Flat",
    "GLMFit",
    "Gamma",
    "Horseshoe",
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
    "summarize",
]
