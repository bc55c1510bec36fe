"""NUTS on any log density, through nutpie.

`nutpie.compile_pymc_model` would compile four more functions, two of them in every process.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesval import private_apis

if TYPE_CHECKING:
    import pyarrow as pa

RETRY_THINNING = 4  # a retry has this many times the draws, and is thinned by the same factor

# nutpie's name of each sample statistic, by ArviZ's name.
_STATISTIC_COLUMNS = {
    "diverging": "diverging",
    "reached_max_treedepth": "maxdepth_reached",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "energy": "energy",
    "lp": "logp",
}


class SamplerOptions(NamedTuple):
    """Keyword arguments of `nutpie.sample`."""

    chains: int
    draws: int
    tune: int
    target_accept: float
    maxdepth: int = 6  # a whitened posterior in three dimensions needs about 3

    def make_retry_options(self) -> SamplerOptions:
        """Return the options for a retry, with more draws and a smaller step size."""
        return self._replace(
            draws=RETRY_THINNING * self.draws,
            tune=2 * self.tune,
            target_accept=1 - (1 - self.target_accept) / 5,
            maxdepth=self.maxdepth + 1,
        )


def sample_nuts(
    log_density: Callable[[np.ndarray], Sequence[Any]],
    initial_points: np.ndarray,
    options: SamplerOptions,
    rng: np.random.Generator,
    advance_progress: Callable[[float], None] = lambda _: None,
    threaded: bool = True,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the draws, (chain, draw, dimension), and their sample statistics.

    ``log_density`` returns the value and the gradient. Each chain starts at a row of
    ``initial_points``. ``advance_progress(1)`` is called for each draw, including tuning.
    """
    import nutpie

    def evaluate_log_density(z: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = log_density(z)
        except ArithmeticError, np.linalg.LinAlgError:  # NUTS then rejects the step
            return -np.inf, np.zeros_like(z)
        return float(value), gradient

    def record_draw(z: np.ndarray) -> dict[str, np.ndarray]:
        advance_progress(1)
        return {"z": z}

    model = private_apis.build_nutpie_model(
        evaluate_log_density,
        record_draw,
        initial_points.shape[1],
        lambda seed: initial_points[seed % len(initial_points)].copy(),
    )
    # In blocking mode, nutpie swallows KeyboardInterrupt and returns a truncated trace.
    sampler = nutpie.sample(
        model,
        **options._asdict(),
        cores=None if threaded else 1,
        seed=int(rng.integers(2**63)),
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        draws, stats = private_apis.get_nutpie_tables(sampler.wait())
    except KeyboardInterrupt:
        sampler.cancel()
        raise

    def read_column(chains: "list[pa.RecordBatch]", column: str) -> np.ndarray:
        return np.array([chain.column(column).to_pylist()[options.tune :] for chain in chains])

    return read_column(draws, "z"), {
        name: read_column(stats, column) for name, column in _STATISTIC_COLUMNS.items()
    }
