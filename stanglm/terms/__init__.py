"""The terms that add up to each parameter's linear predictor: one file for each kind."""

from stanglm.terms.columns import Columns
from stanglm.terms.groups import Groups
from stanglm.terms.offset import Offset
from stanglm.terms.term import Term

# Those that a formula can hold, in the order of their parameters.
KINDS: list[type[Term]] = [Columns, Offset, Groups]
