"""The interface of curve methods, and the adapter that implements it for a score function."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.data.spread import has_spread
from bayesval.errors import InputError
from bayesval.inference.permutation import compute_p_value, draw_splits
from bayesval.io.run_source import RunSource
from bayesval.metrics.registry import METRICS
from bayesval.posterior.student.posterior import fit_run_posterior
from bayesval.studies.curves import RunArrays, align_runs, align_simulations

ALPHA = 0.05  # the significance level of methods whose acceptance rule is a test
_BATCH_VALUES = 100_000  # permuted values per call: few enough to fit in the CPU cache

type ScoreFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike]
"""``function(reference, simulation, time)``, which is higher for closer agreement."""


@dataclass(frozen=True)
class Assessment:
    """The result of a `Method` for one simulation. A plan's result is `bayesval.Assessment`.

    Attributes
    ----------
    score : float
        Higher for closer agreement, on the method's own scale.
    p_value : float or None
        For the null hypothesis that both sides come from one process, from permuting whole runs.
        None if ``permutations`` is 0, or if all runs of a side are identical.
    accepted : bool or None
        The outcome of the method's acceptance rule, or None if the rule is not applicable. It does
        not prove validity: with few runs, most rules have little power.
    """

    score: float
    p_value: float | None
    accepted: bool | None


@runtime_checkable
class Method(Protocol):
    """A validation method for curves. Any object with these two methods implements it."""

    def assess(
        self,
        reference: RunSource,
        simulation: RunSource,
        *,
        time: ArrayLike | None = None,
        permutations: int = 199,
        random_seed: int = 0,
    ) -> Assessment:
        """Score one simulation, and test it for any difference from the reference runs.

        Parameters
        ----------
        reference, simulation : array_like
            The runs, in any form that `~bayesval.validate` accepts.
        time : array_like, optional
            The times, if the runs are plain arrays.
        permutations : int, default 199
            The number of permutations of whole runs for the p-value. 0 skips the test.
        random_seed : int, default 0
            The seed for those permutations.

        Returns
        -------
        Assessment
            The ``score``, the ``p_value``, and whether the simulation is ``accepted``.
        """

    def rank(
        self,
        reference: RunSource,
        simulations: Mapping[str, RunSource],
        *,
        time: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Score several simulations against the same reference runs.

        Parameters
        ----------
        reference : array_like
            The reference runs, in any form that `~bayesval.validate` accepts.
        simulations : dict
            Each simulation's runs, by name.
        time : array_like, optional
            The times, if the runs are plain arrays.

        Returns
        -------
        dict
            The scores by name, the best first.
        """


@dataclass(frozen=True)
class Score:
    """Make a `Method`, with a permutation test, from a score function.

    Parameters
    ----------
    function : callable
        ``function(reference, simulation, time)`` receives runs shaped (run, time). It returns a
        number that is **higher for closer agreement**, so negate a distance.
    threshold : float, optional
        The method accepts scores above this. Without one, it accepts p-values above 0.05.
    vectorized : bool, default False
        Whether the function also accepts batches shaped (permutation, run, time), and returns a
        score for each permutation. That is faster.
    summary : callable, optional
        ``summary(runs, time)`` turns both sides' runs into one row for each run. It is called once,
        and the function then receives those rows instead of the curves.

    Examples
    --------
    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> def score_peaks(reference, simulation, time):
    ...     return -abs(reference.max(axis=1).mean() - simulation.max(axis=1).mean())
    >>> studies.Score(score_peaks).assess(reference, simulation, time=scenario.time).accepted
    False
    """

    function: ScoreFunction
    _: KW_ONLY
    threshold: float | None = None
    vectorized: bool = False
    summary: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"function must be callable, not {self.function!r}")
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise InputError(f"threshold must be finite, not {self.threshold!r}")

    def assess(
        self,
        reference: RunSource,
        simulation: RunSource,
        *,
        time: ArrayLike | None = None,
        permutations: int = 199,
        random_seed: int = 0,
    ) -> Assessment:
        """Score one simulation and test it. The arguments are those of `Method.assess`."""
        require_count("permutations", permutations, 0, size_limits.DRAWS)
        require_count("random_seed", random_seed, 0)
        runs = align_runs(reference, simulation, time)
        # A deterministic side is not exchangeable with noisy runs, even if its mean is correct.
        testable = permutations > 0 and all(has_spread(side[..., None]).any() for side in runs[:2])
        scores = self._compute_scores(runs, permutations if testable else 0, random_seed)
        score = float(scores[0])
        probability = compute_p_value(scores) if testable else None
        return Assessment(
            score, probability, self._apply_acceptance_rule(runs, score, probability, random_seed)
        )

    def rank(
        self,
        reference: RunSource,
        simulations: Mapping[str, RunSource],
        *,
        time: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Score several simulations. The arguments are those of `Method.rank`."""
        candidates = align_simulations(reference, simulations, time)
        return sort_by_score(simulations, self._compute_ranking_scores(candidates))

    def _apply_acceptance_rule(
        self, runs: RunArrays, score: float, p_value: float | None, seed: int, /
    ) -> bool | None:
        return is_not_rejected(p_value) if self.threshold is None else bool(score > self.threshold)

    def _compute_ranking_scores(self, candidates: list[RunArrays], /) -> Iterable[float]:
        return [self._compute_scores(runs, permutations=0, seed=0)[0] for runs in candidates]

    def _compute_scores(self, runs: RunArrays, permutations: int, seed: int) -> np.ndarray:
        """Return the score of the observed partition, then that of each permutation."""
        reference_count = len(runs.reference)
        pooled = np.vstack([runs.reference, runs.simulation])
        if self.summary is not None:
            pooled = np.asarray(self.summary(pooled, runs.time))
        is_reference = draw_splits(
            reference_count, len(runs.simulation), permutations, np.random.default_rng(seed)
        )
        orders = np.argsort(~is_reference, axis=1, kind="stable")
        batch_size = max(_BATCH_VALUES // pooled.size, 1)
        batch_starts = range(batch_size, len(orders), batch_size)

        scores = []
        for order in np.split(orders, batch_starts) if self.vectorized else orders:
            reference = pooled[order[..., :reference_count]]
            simulation = pooled[order[..., reference_count:]]
            score = np.asarray(self.function(reference, simulation, runs.time.copy()))
            if score.shape != order.shape[:-1] or score.dtype.kind not in "biuf":
                raise InputError(
                    f"function must return one real number per permutation, not {score!r:.80}"
                )
            if np.isnan(score).any():
                raise InputError("function returned NaN; a score must be comparable with others")
            scores.append(score)
        return np.hstack(scores).astype(float)


@dataclass(frozen=True)
class MetricScore:
    """A metric as a `ScoreFunction`. A perfect match scores 1 if it is dimensionless, else 0."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in METRICS:
            raise InputError(f"metric must be one of {', '.join(METRICS)}, not {self.name!r}")

    def __call__(
        self, reference: np.ndarray, simulation: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        metric = METRICS[self.name]
        if metric.input_kind == "scatter":  # sample curves do not separate noise from spread
            rng = np.random.default_rng(0)
            fitted = (
                [fit_run_posterior(runs, time, 2, rng).estimate for runs in side]
                for side in (reference, simulation)
            )
            values = np.concatenate(
                [
                    metric.function(reference_curves, simulation_curves, time)
                    for reference_curves, simulation_curves in zip(*fitted, strict=True)
                ]
            )
        else:
            values = metric.function(*RunArrays(reference, simulation, time).metric_arguments)
        offset = 1 if metric.unit == "none" else 0
        return np.where(np.isnan(values), np.nan, offset + metric.compute_closeness(values))


def as_method(method: Method | ScoreFunction | str) -> Method:
    """Wrap a metric's name or a score function in a `Score`. A `Method` is returned unchanged."""
    if isinstance(method, str):
        return Score(MetricScore(method), vectorized=True)
    return method if isinstance(method, Method) else Score(method)


def is_not_rejected(p_value: float | None) -> bool | None:
    """Return whether ``p_value`` exceeds `ALPHA`, or None if there was no test."""
    return None if p_value is None else bool(p_value > ALPHA)


def sort_by_score(names: Iterable[str], scores: Iterable[float]) -> dict[str, float]:
    """Return the scores by name, in descending order."""
    return dict(sorted(zip(names, map(float, scores), strict=True), key=lambda pair: -pair[1]))
