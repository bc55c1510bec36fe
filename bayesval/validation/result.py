"""`Result`: the public interface to an `Analysis`."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from bayesval.arguments import require_between
from bayesval.data.aligned_data import AlignedData
from bayesval.data.uncertainties import with_stated_uncertainties
from bayesval.errors import InputError
from bayesval.inference.estimate import CREDIBILITY, Estimate
from bayesval.inference.permutation import PerfectSimulation
from bayesval.metrics.custom import MetricFunction
from bayesval.options import AmountInput
from bayesval.size_limits import VERDICTS
from bayesval.validation.analysis import Analysis
from bayesval.validation.diagnosis import Diagnosis
from bayesval.validation.notes import list_analysis_notes
from bayesval.validation.requirements import (
    LimitsInput,
    TimeToleranceInput,
    ToleranceInput,
    normalise_requirements,
    resolve_requirements,
)
from bayesval.validation.verdict import Verdict, compute_cache_key, compute_verdict

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """How far a simulation can be trusted, as `validate` and `load` return it.

    Print it for a summary. Use `Result.metric` for how wrong the simulation is, `Result.diagnosis`
    for why, and `Result.verdict` for whether it is good enough.

    Each value, including the paper's score, is computed on first use and cached. No value depends
    on the order of calls.

    Values are in the reference's units. Datasets have a ``channel`` dimension even for one channel.

    Attributes
    ----------
    verdicts : list of Verdict
        The 32 most recently requested verdicts. `Result.save` stores them.
    """

    analysis: Analysis
    verdicts: list[Verdict] = field(default_factory=list)
    saved_versions: dict[str, str] | None = None

    @property
    def campaign(self) -> AlignedData:
        """The runs of both sides as they were compared, at the times ``campaign.time``."""
        return self.analysis.data

    @property
    def name(self) -> str:
        """The simulation's name: its key in `compare`, or else "simulation"."""
        return self.analysis.name

    def metric(self, metric: str | MetricFunction, channel: str | None = None) -> Estimate:
        r"""Estimate one metric of the simulation's error, with its uncertainty.

        Parameters
        ----------
        metric : str or callable
            A name: "rms_error", "skill", "max_error", "bias", "integral_error", "gain", "delay",
            "peak_error", "peak_delay", "spread_ratio", "noise_ratio", "area", "sprague_geers",
            "iso18571", "theil", "grey" or "credibility". :doc:`/results` explains them.

            Or a custom ``function(reference, simulation, time)``, which takes the two mean curves
            and returns a number. It is then listed under its name in `Result.metrics`,
            `Result.tree` and saved files.
        channel : str, optional
            The output, if there are several. Without it, a metric that has no unit is averaged
            over the channels.

        Returns
        -------
        Estimate
            The value, its unit and its interval.

        Raises
        ------
        InputError
            If the metric or the channel is unknown, or ``channel`` is required but omitted.

        Notes
        -----
        With :math:`r` and :math:`s` the mean curves of the reference and the simulation, and
        :math:`\langle \cdot \rangle` the mean over time,

        .. math::

            \text{rms error} = \sqrt{\langle (s - r)^2 \rangle}, \qquad
            \text{skill} = 1 - \frac{\text{rms error}}
            {\sqrt{\langle (r - \langle r \rangle)^2 \rangle}}.

        A constant reference needs another denominator. :doc:`/errors-method` gives it, and defines
        the other metrics. Signed metrics are the simulation minus the reference.

        Examples
        --------
        >>> import numpy as np
        >>> import bayesval as bv
        >>> truth = np.linspace(0, 10, 50) ** 2
        >>> tests = truth + np.random.default_rng(0).normal(0, 0.1, (5, 50))
        >>> result = bv.validate(tests, truth + 3)
        >>> round(result.metric("bias").value, 1)
        3.0
        >>> def final_error(reference, simulation, time):
        ...     return simulation[-1] - reference[-1]
        >>> round(result.metric(final_error).value)
        3
        """
        estimate = self.analysis.get_estimate(metric, channel)
        if "tree" in vars(self) and estimate.has_interval:
            from bayesval.validation.tree import add_metrics

            add_metrics(self.tree, self.analysis)
        return replace(estimate, draws=copy(estimate.draws))  # protects the cached draws

    @property
    def metrics(self) -> "pd.DataFrame":
        """A DataFrame of the default metrics, and of any others that were requested.

        Its columns are ``value``, the 90% interval from ``low`` to ``high``, and ``unit``. Its
        index is the metric's name and, if there are several channels, the channel's.
        """
        import pandas as pd

        estimates = self.analysis.tabulate_estimates()
        index = pd.MultiIndex.from_tuples(estimates, names=["metric", "channel"])
        rows = [(estimate.value, *estimate.ends, estimate.unit) for estimate in estimates.values()]
        frame = pd.DataFrame(rows, index, ["value", "low", "high", "unit"])
        return frame if len(self.campaign.channels) > 1 else frame.droplevel("channel")

    @property
    def comparison_error(self) -> "xr.Dataset":
        """A Dataset of the error and its standard uncertainties, by time and channel.

        ``error`` is the simulation's mean minus the reference's. ``sampling`` is the standard
        error of that difference. ``measurement``, ``numerical`` and ``input`` are present if they
        were stated. ``combined`` is the root sum of squares of these uncertainties.
        """
        from bayesval.validation.datasets import build_error_dataset

        return build_error_dataset(self.analysis)

    def diagnosis(self, channel: str | None = None) -> Diagnosis:
        """Identify the causes of the simulation's error.

        Parameters
        ----------
        channel : str, optional
            The output. By default, the one with the lowest skill.

        Returns
        -------
        Diagnosis
            The causes of the error, and any outlier runs.
        """
        return self.analysis.get_diagnosis(channel)

    def verdict(
        self,
        tolerance: ToleranceInput | None = None,
        *,
        time_tolerance: TimeToleranceInput | None = None,
        limits: LimitsInput | None = None,
        measurement_uncertainty: AmountInput | None = None,
        coverage_factor: float = 1.0,
        alpha: float = 0.05,
    ) -> Verdict:
        r"""Decide whether the simulation meets your requirements.

        Specify ``tolerance``, ``limits`` or both.

        Parameters
        ----------
        tolerance : float, str, array, dict or list of Requirement, optional
            The largest acceptable difference of the two mean curves, at every time:

            - a number in the output's units, or a Pint quantity;
            - ``"10%"`` of the reference's value at each time;
            - ``"5%FS"`` of the range of the reference's mean curve (its full scale);
            - a sum, such as ``"10% + 2"``;
            - an array with a value for each time, or ``(times, values)``;
            - a dict of any of those, by channel name or pattern.

            For requirements that differ between channels or times, pass a list of `Requirement`.
        time_tolerance : float, optional
            How much earlier or later the simulation may match the reference. It needs a
            ``tolerance``, which may be 0.
        limits : dict, optional
            Bounds on metrics in every channel, by name or by function, such as
            ``{"rms_error": 2, "peak_error": "15%", "skill": 0.8, "bias": (-1, 3)}``. One number
            bounds the size of an error, is the lowest acceptable skill or rating, or is the factor
            by which a ratio may differ from 1. A pair is ``(low, high)``; None leaves an end open.
        measurement_uncertainty : float, str, array or dict, optional
            Overrides the one passed to `validate`, for this verdict. It cannot name a column.
        coverage_factor : float, default 1.0
            The number of standard deviations that ``measurement_uncertainty`` represents.
        alpha : float, default 0.05
            The significance level: the probability allowed for a wrong "valid", and for a wrong
            "invalid". It holds for all requirements together.

        Returns
        -------
        Verdict
            "valid", "invalid" or "inconclusive", with the evidence and the next step.

        Raises
        ------
        InputError
            If there is no requirement, or one cannot be applied to these runs.

        See Also
        --------
        runs_needed : How many runs to plan for, before any test.

        Notes
        -----
        A tolerance :math:`\delta` is shown to be met if, at every time :math:`t`,

        .. math:: \lvert s(t) - r(t) \rvert + m(t) \le \delta(t),

        where :math:`s` and :math:`r` are the mean curves of the simulation and the reference, and
        the margin :math:`m` allows for their uncertainty. A tolerance does not judge the
        simulation's scatter. :doc:`/verdict-method` gives the tests, and how often they are wrong.

        Examples
        --------
        >>> import numpy as np
        >>> import bayesval as bv
        >>> truth = 20 + np.linspace(0, 10, 50) ** 2
        >>> tests = truth + np.random.default_rng(0).normal(0, 0.1, (5, 50))
        >>> result = bv.validate(tests, 1.05 * truth)
        >>> result.verdict("10%").decision
        'valid'
        >>> result.verdict(limits={"rms_error": 1}).decision
        'invalid'
        """
        require_between("alpha", alpha, 0, 0.5)
        if measurement_uncertainty is None and coverage_factor != 1:
            raise InputError("coverage_factor is only used with a measurement_uncertainty")
        data = with_stated_uncertainties(
            self.campaign, {"measurement_uncertainty": measurement_uncertainty}, coverage_factor
        )
        checks = resolve_requirements(
            normalise_requirements(tolerance, time_tolerance, limits), data
        )
        key = compute_cache_key(checks, data, alpha)
        cached = next((entry for entry in self.verdicts if key and entry.question == key), None)
        verdict = cached or compute_verdict(checks, data, self.analysis, alpha)
        earlier = [entry for entry in self.verdicts if entry is not verdict]
        self.verdicts[:] = [*earlier, verdict][-VERDICTS:]
        return verdict

    @property
    def credibility(self) -> float:
        r"""The score of Yang et al. (2026), from 0 to 1.

        It is not a probability, and has no fixed scale: it depends on the number of runs and on
        the window. Rank by skill, and decide by `Result.verdict`. Its Gaussian processes are fitted
        on first use, which metrics, diagnoses and verdicts do not require.

        Notes
        -----
        All values are scaled to run from 0 to 1, and time is cut into segments. In each segment, a
        Gaussian process is fitted to each side at its most probable hyperparameters, and gives a
        mean :math:`\mu` and a band. With segment weights :math:`\lambda_k`,

        .. math::

            C = \sum_k \lambda_k \, (\omega_1 C_{m,k} + \omega_2 C_{PI,k}), \qquad
            C_m = \frac{1}{2} \left[ \frac{1}{1 + \lVert \mu_S - \mu_R \rVert}
            + \frac{1 + \cos(\mu_S, \mu_R)}{2} \right].

        :math:`C_{PI}` is the area in both bands over the area in either, and :math:`\omega` is
        (0.7, 0.3) by default. See :doc:`/method`, and `validate` for the reference.
        """
        return self.analysis.score.value

    @property
    def channels(self) -> dict[str, float]:
        """The paper's score of each channel, by name."""
        return dict(
            zip(self.campaign.channels, self.analysis.score.channel_scores.tolist(), strict=True)
        )

    def interval(self, prob: float = 0.9) -> tuple[float, float]:
        """Return an interval for the paper's score.

        It is for the score that these numbers of runs would get on average, if the tests and the
        simulations were repeated. For another metric, use `Estimate.interval`.

        Parameters
        ----------
        prob : float, default 0.9
            The interval's coverage probability.

        Returns
        -------
        tuple of float
            The lower and the upper end.

        Raises
        ------
        InputError
            If neither side has runs that differ; see `Result.has_interval`.
        """
        return self.analysis.get_estimate(CREDIBILITY).interval(prob)

    @property
    def has_interval(self) -> bool:
        """Whether the paper's score has an interval, which requires a side whose runs differ."""
        return len(self.campaign.unreplicated) < 2

    @property
    def draws(self) -> np.ndarray:
        """The draws from which `Result.interval` is computed, shaped (chain, draw)."""
        self.interval()  # raises if there are none
        return np.array(self.analysis.score.draws)

    @property
    def perfect(self) -> PerfectSimulation | None:
        """The distribution of the paper's score for a perfect simulation with these run counts.

        It has a ``mean``, an ``interval(prob)``, the permutation ``scores``, and the ``p_value``
        and ``smallest_p_value`` of the observed score. It is None if the runs are paired, or a
        side has no runs that differ.

        On a long record, the summary prints a faster estimate of ``mean``, which can differ from
        it in the third decimal.
        """
        return self.analysis.score.permutation_null

    @property
    def p_value(self) -> float | None:
        """The probability of so large a difference if both sides came from the same process.

        The test compares the mean, the spread between runs and the noise; for paired runs, only
        the mean. A small value shows a difference, which may be too small to matter. A large one
        does not show agreement. It is None unless both sides have runs that differ. See
        :doc:`/difference-test`.
        """
        return test.p_value if (test := self.analysis.difference_test) else None

    @property
    def covariation(self) -> float | None:
        """The similarity of the two sides' correlations between channels, from 0 to 1.

        This measure is not from the paper. It is None with one channel, or with fewer than three
        runs on a side.
        """
        return self.analysis.score.covariation

    @cached_property
    def segments(self) -> "xr.Dataset":
        """A Dataset of the paper's score in each segment of time.

        By segment and channel, it has ``credibility`` and its components, ``mean_consistency`` and
        ``range_consistency``. Each segment has a ``start``, an ``end`` and a ``weight``. By side
        too, it has each fit's ``log_marginal_likelihood``, and its ``length_scale``,
        ``signal_variance`` and ``noise_variance`` in real units.
        """
        from bayesval.validation.datasets import build_segment_dataset

        return build_segment_dataset(self.analysis.score)

    @cached_property
    def curves(self) -> "xr.Dataset":
        """A Dataset of the curves that the paper's score compares, by side, time and channel.

        It has the fitted ``mean``, and the band from ``lower`` to ``upper``, in real units.
        """
        from bayesval.validation.datasets import build_curve_dataset

        return build_curve_dataset(self.analysis.score)

    @cached_property
    def tree(self) -> "xr.DataTree":
        """A DataTree for ArviZ, with the draws, any sampler's statistics, and the observed runs."""
        from bayesval.validation.tree import build_tree

        return build_tree(self.analysis)

    def predictive(self, draws: int = 200) -> "xr.DataTree":
        """Draw new runs from the fitted model and from its prior, to check that model.

        The model is the paper's Gaussian process, unless `validate` was given a ``model``.

        Parameters
        ----------
        draws : int, default 200
            The number of sets of runs to draw. Each set is shaped like the observed runs.

        Returns
        -------
        xarray.DataTree
            A copy of `Result.tree`, with ``prior_predictive`` and ``posterior_predictive`` groups.
        """
        from bayesval.validation.predictive import add_predictive_groups

        return add_predictive_groups(self.tree, self.analysis, draws)

    def loo(self, refit: bool | None = None) -> "pd.DataFrame":
        """Leave out each run in turn, and measure how well its side's other runs predict it.

        Parameters
        ----------
        refit : bool, optional
            Whether to fit the model again without each run, instead of importance sampling. By
            default, only runs for which importance sampling fails are refitted. Without MCMC there
            is nothing to resample, so the paper's Gaussian process is always refitted.

        Returns
        -------
        pandas.DataFrame
            By side and run: ``elpd``, the log predictive density; ``pareto_k``, which is above 0.7
            where importance sampling fails; and whether the run was ``refitted``.

        Raises
        ------
        InputError
            If neither side has runs that differ, or a model has no log likelihood for each run.
        """
        from bayesval.validation.loo import compute_loo_table

        return compute_loo_table(self.analysis, refit)

    @property
    def mcmc(self) -> "xr.Dataset | None":
        """A Dataset of the MCMC convergence checks, or None if nothing was sampled.

        With ``inference="mcmc"``, it also has each segment's draws.
        """
        return self.analysis.mcmc_checks

    @property
    def unconverged(self) -> list[str]:
        """The names of the fits that failed their MCMC checks. Do not rely on those fits."""
        return self.analysis.unconverged

    @property
    def share_misfitted(self) -> float:
        """The fraction of the paper's fits whose rms residual exceeds twice the runs' scatter.

        Above 0, the kernel cannot follow the curves, and the paper's score is too high.
        """
        return self.analysis.score.misfit_fraction

    @property
    def notes(self) -> list[str]:
        """Sentences on what was converted, interpolated, excluded or assumed."""
        return [*self.campaign.notes, *list_analysis_notes(self.analysis)]

    @cached_property
    def versions(self) -> dict[str, str]:
        """The versions of the packages that computed this result."""
        if self.saved_versions is not None:
            return self.saved_versions
        from importlib.metadata import version

        sampling = [] if self.mcmc is None else ["pymc", "pytensor", "nutpie"]
        return {name: version(name) for name in ["bayesval", "numpy", "scipy", "xarray", *sampling]}

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each input file, and of each side's values as they were compared."""
        return self.campaign.checksums

    def summary(self, verdict: Verdict | None = None) -> str:
        """Format the result as text.

        The call changes no value of the result, and the text does not depend on earlier calls.

        Parameters
        ----------
        verdict : Verdict, optional
            A verdict from `Result.verdict`, to print first.

        Returns
        -------
        str
            The text that ``bayesval validate`` prints.
        """
        from bayesval.report.text.result_summary import format_summary

        return format_summary(self.analysis, verdict)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the runs and all results to a netCDF file, which `load` opens.

        Results that are not cached yet are computed first.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced only if it is a saved result or is empty.
        """
        from bayesval.storage.result import save_result

        save_result(self, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from bayesval.report.text.result_summary import format_html_summary

        return format_html_summary(self.analysis)

    if not TYPE_CHECKING:  # a type checker would otherwise accept every attribute name

        def __getattr__(self, name: str) -> object:
            if name == "score":
                raise AttributeError(
                    "Result has no attribute 'score'; use result.credibility for the paper's "
                    'score, or result.metric(name) for a metric such as "skill"'
                )
            return object.__getattribute__(self, name)
