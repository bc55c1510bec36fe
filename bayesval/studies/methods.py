"""The skill, the paper's score and the baselines, as implementations of `Method`."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from types import MappingProxyType
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.metrics.empirical import SampleCurves
from bayesval.metrics.mean_curves import compute_grey
from bayesval.options import CredibilityOptions, SamplingOptions
from bayesval.studies.area import compute_modified_area_score
from bayesval.studies.bootstrap import bootstrap_band, compute_bootstrap_score
from bayesval.studies.curves import RunArrays
from bayesval.studies.features import compute_feature_score, compute_standardised_features
from bayesval.studies.interface import (
    Assessment,
    Method,
    MetricScore,
    Score,
    is_not_rejected,
    sort_by_score,
)
from bayesval.validation.result import Result
from bayesval.validation.validate import parse_options, validate, validate_simulations

STUDY_OPTION_NAMES = frozenset({"time", "permutations", "random_seed", "progressbar"})
"""The options that a study sets for each call, so that a method does not accept them."""


class SkillScore:
    """The skill as a `Method`, with the test of `bayesval.Result.p_value`.

    A skill of 1 is perfect, and 0 is no better than a flat line. The method accepts a simulation
    if the p-value is above 0.05.

    Parameters
    ----------
    **options
        Options of `~bayesval.validate`, such as ``span``.

    Examples
    --------
    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> candidates = {"as built": simulation, "corrected": simulation - 0.5}
    >>> list(studies.SkillScore().rank(reference, candidates, time=scenario.time))
    ['corrected', 'as built']
    """

    _option_names = frozenset(
        option.name for option in (*fields(CredibilityOptions), *fields(SamplingOptions))
    ) - STUDY_OPTION_NAMES | {"span", "channel_weights", "align_timing"}

    def __init__(self, **options: object) -> None:
        for name in options:
            if name not in self._option_names:
                raise InputError(
                    f"unsupported option {name}; use {', '.join(sorted(self._option_names))}"
                )
        self.options = options

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"{type(self).__name__}({arguments})"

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
        result = self._run_validation(reference, simulation, time, permutations, random_seed)
        return self._build_assessment(result, permutations)

    def rank(
        self,
        reference: RunSource,
        simulations: Mapping[str, RunSource],
        *,
        time: ArrayLike | None = None,
    ) -> dict[str, float]:
        """Score several simulations. The arguments are those of `Method.rank`."""
        results = validate_simulations(
            reference, simulations, parse_options(self.options | {"time": time})
        )
        return sort_by_score(simulations, map(self._get_score, results))

    def _run_validation(
        self,
        reference: RunSource,
        simulation: RunSource,
        time: ArrayLike | None,
        permutations: int,
        random_seed: int,
    ) -> Result:
        require_count("permutations", permutations, 0, size_limits.DRAWS)
        return validate(
            reference,
            simulation,
            time=time,
            permutations=permutations or None,
            random_seed=random_seed,
            progressbar=False,
            **self.options,
        )

    def _build_assessment(self, result: Result, permutations: int) -> Assessment:
        p_value = self._get_p_value(result) if permutations else None
        return Assessment(self._get_score(result), p_value, is_not_rejected(p_value))

    def _get_score(self, result: Result) -> float:
        return result.metric("skill").value

    def _get_p_value(self, result: Result) -> float | None:
        return result.p_value


class GPScore(SkillScore):
    """The credibility score of Yang et al. (2026) as a `Method`, with a permutation test of it.

    The paper sets no threshold. The method accepts a simulation if the p-value is above 0.05.

    Parameters
    ----------
    **options
        Options of `~bayesval.validate`, such as ``window`` or ``kernel``.

    References
    ----------
    Yang, Ma, Zhang, Li and Yang (2026). GPR-based model validation method for small samples.
    *Journal of Systems Engineering and Electronics* 37(3), 867–877.

    Examples
    --------
    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> studies.GPScore(window=20).assess(reference, simulation, time=scenario.time).accepted
    False
    """

    @override
    def _get_score(self, result: Result) -> float:
        return result.credibility

    @override
    def _get_p_value(self, result: Result) -> float | None:
        return None if result.perfect is None else result.perfect.p_value


class _BootstrapScore(Score):
    @override
    def _apply_acceptance_rule(
        self, runs: RunArrays, score: float, p_value: float | None, seed: int
    ) -> bool | None:
        if len(runs.reference) == len(runs.simulation) == 1:
            return None
        return is_not_rejected(bootstrap_band(*runs[:2], time=runs.time, random_seed=seed).p_value)


class _GreyScore(Score):
    @override
    def _compute_ranking_scores(self, candidates: list[RunArrays]) -> Iterable[float]:
        means = np.array(
            [candidate.simulation.mean(axis=0, keepdims=True) for candidate in candidates]
        )
        return compute_grey(
            SampleCurves(candidates[0].reference), SampleCurves(means), candidates[0].time, True
        )


METHODS: Mapping[str, Method] = MappingProxyType(
    {
        "bayesval": SkillScore(),
        "gp": GPScore(),
        "bootstrap": _BootstrapScore(compute_bootstrap_score, vectorized=True),
        "features": Score(
            compute_feature_score,
            threshold=0.5,
            vectorized=True,
            summary=compute_standardised_features,
        ),
        "area": Score(MetricScore("area"), vectorized=True),
        "modified area": Score(compute_modified_area_score, vectorized=True),
        # These three have no published threshold, so these values are heuristic.
        "theil": Score(MetricScore("theil"), threshold=0.7, vectorized=True),
        "grey": _GreyScore(MetricScore("grey"), threshold=0.6, vectorized=True),
        "sprague-geers": Score(MetricScore("sprague_geers"), threshold=0.7, vectorized=True),
    }
)
"""Every built-in curve method, by name."""
