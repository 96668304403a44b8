"""Metropolis-Hastings, Gibbs and truncated normal samplers in NumPy. They need no Stan."""

from stanglm.samplers.chains import Samples
from stanglm.samplers.independence import HeavyTailedIndependence
from stanglm.samplers.metropolis import Proposal, metropolis_hastings
from stanglm.samplers.random_walk import RandomWalk
from stanglm.samplers.slice_gibbs import gibbs
from stanglm.samplers.truncated import truncated_normal

__all__ = [
    "HeavyTailedIndependence",
    "Proposal",
    "RandomWalk",
    "Samples",
    "gibbs",
    "metropolis_hastings",
    "truncated_normal",
]
