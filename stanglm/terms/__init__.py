"""The terms that add up to each parameter's linear predictor: one file for each kind."""

from stanglm.terms.columns import Columns
from stanglm.terms.groups import Groups
from stanglm.terms.offset import Offset
from stanglm.terms.smooth import Smooth
from stanglm.terms.term import Term

# Those that a formula can hold. A smooth speaks first of the columns that its straight part uses.
KINDS: list[type[Term]] = [Smooth, Columns, Offset, Groups]
