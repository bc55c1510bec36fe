"""The largest inputs that bayesval accepts. Each is checked before the memory is allocated."""

from bayesval.errors import InputError
from bayesval.messages import MessageSource

WINDOW = 1_000  # times in a segment: the fit is cubic in it
TIMES = 2_000_000
RUNS = 1_000  # on one side
CHANNELS = 1_000
VALUES = 100_000_000  # runs × times × channels, both sides together
DRAWS = 100_000  # chains × draws, tuning steps, or permutations
DRAWN_VALUES = 50_000_000  # draws × segments × channels, or draws × times for curves
SAMPLED_VALUES = 10_000_000  # the same under MCMC, where each has hyperparameters and statistics
RUN_PAIRS = 20_000_000  # channels × (runs on both sides)², for the covariation
FILE_BYTES = 500_000_000
WORKBOOK_CELLS = 20_000_000  # on a sheet; about as many as fit in a file of that size
REQUIREMENTS = 1_000  # in one verdict
VERDICTS = 32  # that a result remembers and saves
PLAN_BYTES = 1_000_000
CASES = 1_000  # in a plan, counted once for each model
CONDITIONS = 20  # the variables that describe a case
PLAN_ENTRIES = 100  # each of a plan's features, predictions and tables of pairs
PAIRS = 100_000  # of a measured and a predicted number
WORKERS = 1_000  # local processes of a study
MIN_TIMES = 3
MAX_MAGNITUDE = 1e150  # squares of anything larger overflow


def require_at_most(limit: int, count: int, subject: str, advice: MessageSource) -> None:
    """Raise InputError if ``count`` exceeds ``limit``. ``subject`` names what is counted."""
    if count > limit:
        raise InputError(t"{subject}: {count:,} is past the limit of {limit:,}; {advice}")


def require_size(run_count: int, time_count: int, channel_count: int, location: str) -> None:
    """Raise InputError if a dimension of one side's runs exceeds its limit."""
    require_at_most(RUNS, run_count, f"runs in {location}", "are runs and times swapped?")
    require_at_most(TIMES, time_count, f"times in {location}", "thin the record")
    require_at_most(CHANNELS, channel_count, f"channels in {location}", "pick fewer")
