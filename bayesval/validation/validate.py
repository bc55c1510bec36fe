"""`validate`: parse the options, align the runs and construct the result."""

from collections.abc import Mapping
from dataclasses import replace

from bayesval.credibility.gp.kernels import as_kernel
from bayesval.credibility.gp.priors import as_priors
from bayesval.credibility.segmented.segmentation import resolve_window
from bayesval.errors import InputError
from bayesval.io.aligned_reading import read_aligned_data
from bayesval.io.run_source import RunSource
from bayesval.options import Options
from bayesval.posterior.models.interface import FitCache
from bayesval.posterior.models.registry import get_model_class, parse_model
from bayesval.signatures import accept_options
from bayesval.validation.analysis import Analysis
from bayesval.validation.result import Result


@accept_options(Options)
def validate(reference: RunSource, simulation: RunSource, **options: object) -> Result:
    """Compare a simulation with real runs.

    A run is one repeat of a test or a simulation: a curve over time, in one or more outputs
    (channels). The real runs are called the reference. Both sides are converted to the reference's
    units and interpolated to its times.

    Parameters
    ----------
    reference : array, path, DataFrame, DataArray or list
        The real runs. An array is shaped (time), (run, time) or (run, time, channel). A path is a
        file, a directory or a glob pattern. A list holds paths, DataFrames or ``(time, value)``
        pairs. The output of `read_runs` is also accepted. See :doc:`/input`.
    simulation : array, path, DataFrame, DataArray or list
        The simulated runs, in any of those forms. A single run is treated as deterministic.

    Returns
    -------
    Result
        Print it for a summary. The call reads the runs, checks the options, runs any MCMC and fits
        any custom kernel. Everything else, including the paper's score, is computed on first use.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the argument, file, line or column at fault.

    See Also
    --------
    Result.verdict : Decide whether the simulation is good enough.
    compare : Rank several simulations.
    run_plan : Validate over many test conditions.

    Notes
    -----
    Runs must be independent repeats. Intervals and verdicts assume that the scatter between runs is
    roughly normal; strong skew or rare outliers make them too confident.

    The options from ``window`` to ``segment_weights``, and ``inference``, set up the paper's score,
    `Result.credibility`. To follow Yang et al. (2026) exactly, pass ``priors="flat"`` and equal
    ``segment_weights``.

    References
    ----------
    Yang, Ma, Zhang, Li and Yang (2026). GPR-based model validation method for small samples.
    *Journal of Systems Engineering and Electronics* 37(3), 867-877. doi:10.23919/JSEE.2026.000113

    Examples
    --------
    Five noisy tests of a sine wave, and a model whose amplitude is 10% too high:

    >>> import numpy as np
    >>> import bayesval as bv
    >>> time = np.linspace(0, 1, 50)
    >>> truth = 10 * np.sin(2 * np.pi * time)
    >>> tests = truth + np.random.default_rng(0).normal(0, 0.1, (5, 50))
    >>> result = bv.validate(tests, 1.1 * truth, time=time)
    >>> round(result.metric("rms_error").value, 1)
    0.7
    >>> result.diagnosis().causes[0].kind
    'gain'
    >>> result.verdict(tolerance=2).decision
    'valid'
    """
    return validate_simulations(reference, {"simulation": simulation}, parse_options(options))[0]


def parse_options(options: Mapping[str, object]) -> Options:
    """Check ``options``, and resolve the kernel, priors, model and window."""
    parsed = Options.from_keywords(**options)
    parsed = replace(
        parsed,
        kernel=as_kernel(parsed.kernel),
        priors=as_priors(parsed.priors),
        model=parse_model(parsed.model),
    )
    get_model_class(parsed).check_options(parsed)
    return replace(parsed, window=resolve_window(parsed))


def validate_simulations(
    reference: RunSource, simulations: Mapping[str, RunSource], options: Options
) -> list[Result]:
    """Return a result for each of ``simulations``. They share any sampled fit of the reference."""
    if options.model and options.model.has_draws("simulation") and len(simulations) > 1:
        raise InputError(
            "model['simulation'] holds the draws of one simulation, and cannot apply to several "
            "simulations; call validate for each"
        )
    datasets = read_aligned_data(reference, simulations, options)
    cache: FitCache = {}
    return [
        Result(Analysis.from_data(name, data, options, cache))
        for name, data in zip(simulations, datasets, strict=True)
    ]
