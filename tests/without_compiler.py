"""A pytest plugin for a system where only some programs are compiled, and no more can be.

A fit that needs another program uses Metropolis-Hastings, so that its results are still tested.
"""

from dataclasses import replace

from stanglm import fitting
from stanglm.engines.stan.executables import bundled
from stanglm.engines.stan.programs import program_for

sample = fitting.sample


def sample_as_possible(mixture, settings, *arguments):
    if settings.method == "nuts" and not bundled(program_for(mixture.model)):
        settings = replace(settings, method="mh")
    return sample(mixture, settings, *arguments)


fitting.sample = sample_as_possible
