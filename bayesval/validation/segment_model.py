"""`segment_model`: the PyMC model of the paper's Gaussian process for one segment."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.credibility.gp.kernels import Kernel
from bayesval.credibility.gp.model import SegmentModel, build_model, get_model_data
from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.score import CredibilityScore
from bayesval.data.aligned_data import SIDES
from bayesval.data.numbers import as_finite_array
from bayesval.errors import InputError
from bayesval.io.aligned_reading import read_aligned_data
from bayesval.io.arrays import as_run_array
from bayesval.io.tables.timestamps import as_times
from bayesval.size_limits import MIN_TIMES
from bayesval.validation.analysis import Analysis
from bayesval.validation.result import Result
from bayesval.validation.validate import parse_options


def segment_model(
    runs: ArrayLike | Result,
    time: ArrayLike | None = None,
    *,
    kernel: str | Kernel | Callable[..., object] | None = None,
    priors: str | Priors | None = None,
    period: float | None = None,
    side: str | None = None,
    segment: int | None = None,
    channel: str | None = None,
) -> SegmentModel:
    """Build the PyMC model of the paper's Gaussian process for one segment of time.

    Parameters
    ----------
    runs : array or Result
        One segment's values, shaped (run, time). Or a result, to get one of its fits.
    time : array, optional
        For an array, its times; by default 0, 1, 2 and so on.
    kernel : str or Kernel, optional
        For an array, the kernel, as in `validate`.
    priors : str or Priors, optional
        For an array, the priors, as in `validate`.
    period : float, optional
        For an array, the period of a periodic kernel, as in `validate`.
    side : {"reference", "simulation"}, optional
        For a result, the side; by default the reference.
    segment : int, optional
        For a result with several segments, the segment's index, from 0.
    channel : str, optional
        For a result with several channels, the channel's name.

    Returns
    -------
    pymc.Model
        A model whose initial point is the most probable (MAP) fit. Its attribute ``gp`` is the
        ``pymc.gp.Marginal``.

    Raises
    ------
    InputError
        If an argument is invalid, or does not apply to this type of ``runs``.

    Notes
    -----
    The model's times are scaled to run from -1/2 to 1/2. Its values are scaled to run from 0 to 1:
    by the range of ``runs``, or as the result scaled them. The free variables
    ``log_length_scale``, ``log_signal`` and ``log_noise`` are on those scales, and so is ``gp``.

    The deterministics are in your units: ``length_scale`` in the unit of time, and
    ``signal_variance`` and ``noise_variance`` in the square of the output's. See :doc:`/mcmc`.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesval as bv
    >>> time = np.linspace(0, 1, 20)
    >>> runs = np.sin(6 * time) + np.random.default_rng(0).normal(0, 0.1, (3, 20))
    >>> [variable.name for variable in bv.segment_model(runs, time).free_RVs]
    ['log_length_scale', 'log_signal', 'log_noise']
    """
    options = _drop_none(time=time, kernel=kernel, priors=priors, period=period)
    if not isinstance(runs, Result):
        if selectors := ", ".join(_drop_none(side=side, segment=segment, channel=channel)):
            raise InputError(f"{selectors}: only a Result has sides, segments and channels")
        return _build_fitted_model(_fit_single_segment(runs, options), 0, (0, 0))
    if options:
        raise InputError(
            f"{', '.join(options)}: a Result has its own; pass an array as runs to change it"
        )
    side, segment_count = side or SIDES[0], len(runs.analysis.segment_gp.edges) - 1
    if segment is not None:
        require_count("segment", segment, 0)
    if side not in SIDES:
        raise InputError(f"side must be one of {', '.join(SIDES)}, not {side!r}")
    if (segment is None and segment_count > 1) or (segment or 0) >= segment_count:
        raise InputError(f"segment must be one of 0 to {segment_count - 1}, not {segment!r}")
    fit_index = segment or 0, runs.campaign.get_channel_index(channel)
    return _build_fitted_model(runs.analysis.score, SIDES.index(side), fit_index)


def _drop_none(**arguments: object) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}


def _fit_single_segment(runs: ArrayLike, keywords: dict[str, object]) -> CredibilityScore:
    """Compare ``runs`` with themselves in one segment, to get the normalisation and the MAP fit."""
    values = as_finite_array(as_run_array(runs, "runs"), "runs")
    _, time_count, channel_count = values.shape
    if channel_count > 1 or time_count < MIN_TIMES:
        raise InputError(
            f"runs must be (run, time) with at least {MIN_TIMES} times, not {np.shape(runs)}"
        )
    size_limits.require_at_most(size_limits.WINDOW, time_count, "times in runs", "pass one segment")
    if "time" in keywords:
        time = as_times(keywords["time"])[0]
        if len(time) != time_count or (np.diff(time) <= 0).any():
            raise InputError(
                f"time must be {time_count} increasing values, one for each column of runs"
            )
    options = parse_options(keywords | {"window": time_count})
    [data] = read_aligned_data(values, {"runs": values}, options)
    # Alignment removes duplicate runs, but this model must observe all of them.
    ensemble = replace(data.reference, values=values)
    data = replace(data, reference=ensemble, simulation=ensemble)
    return Analysis.from_data("runs", data, options, {}).score


def _build_fitted_model(
    score: CredibilityScore, side_index: int, fit_index: tuple[int, int]
) -> SegmentModel:
    """Return the model of ``fit_index``, a (segment, channel), initialised at the MAP fit."""
    data, gp, fit = score.data, score.segment_gp, score.fit
    spectrum, moments = next(
        (spectrum, moments)
        for index, spectrum, moments in gp.iter_moments(data, fit)
        if index == fit_index
    )
    all_scales = gp.to_user_units(np.zeros_like(fit.theta[side_index]), data.time, fit)
    scales = {name: scale[fit_index] for name, scale in all_scales.items()}
    model = build_model(
        gp.options.kernel,
        gp.options.priors,
        get_model_data(spectrum, moments.select_fits(np.array([side_index]))),
        gp.period / scales["length_scale"],
        start=fit.theta[side_index, *fit_index],
    )
    model.add_deterministics(scales)
    return model
