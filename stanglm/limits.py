"""The stated limits. Input past one is refused before memory is taken."""

from stanglm.errors import InputError

FORMULA_CHARACTERS = 50_000
EXPRESSION_CHARACTERS = 1_000
NESTING = 20
OPERATIONS = 250  # in a chain such as a + b + c, each of which takes Python three frames
INTERACTION_ORDER = 8
COLUMNS = 2_000
TERM_PAIRS = 20_000
GROUP_TERM_COLUMNS = 12
SMOOTH_SIZE = 200  # its k
CATEGORIES = 101  # of a response
HELD_ROWS = 50_000  # of a Dask DataFrame, in the memory of the process that fits it
HELD_LEVELS = 500  # of by=, over such a frame
GRID = 10_000  # combinations of the values that are set in every row
CHAINS = 1_000
WARMUP = 1_000_000
ARRAY_CELLS = 500_000_000  # a design matrix or an array of draws: 4 GB


def require_within(limit: int, size: float, what: str, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what} is {int(size):,}, and the limit is {limit:,}. {remedy}")
