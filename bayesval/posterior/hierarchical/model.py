"""The hierarchical model. Copy `hierarchical_model` to change it."""

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.posterior.hierarchical.likelihood import observe_runs
from bayesval.posterior.hierarchical.splines import Splines
from bayesval.posterior.sampler.libraries import pm, pt


def hierarchical_model(
    runs: np.ndarray,
    time: np.ndarray,
    *,
    repeatability: ArrayLike | None = None,
    student: bool = False,
) -> pm.Model:
    r"""Build the PyMC model of one side's runs that ``model="hierarchical"`` samples.

    Each run is a smooth mean curve, plus its own offset, gain, delay and smooth departure, plus
    noise. The free variables are the scales of those effects, in the units of ``runs`` and
    ``time``. To change the model, copy this function.

    Parameters
    ----------
    runs : ndarray
        Shaped (run, time).
    time : ndarray
        At least 8 increasing times, evenly spaced or not.
    repeatability : float or array_like, optional
        The standard deviation of one run, if it is known beforehand: a number, or one for each
        time. It sets the priors of the run effects, and makes one run enough.
    student : bool, default False
        Whether those effects follow Student's t, which gives an outlier run less weight.

    Returns
    -------
    pymc.Model
        Not yet sampled. It has the variables that `observe_runs` adds.

    Notes
    -----
    .. math::

        y_i(t) = \mu(t) + a_i + g_i \, (m(t) - p) - (d_i + h_i(t)) \, m'(t) + f_i(t) + \epsilon_i(t)

    Run :math:`i` has the offset :math:`a_i`, the gain :math:`g_i` about a level :math:`p`, the
    delay :math:`d_i + h_i(t)`, the departure :math:`f_i` and the noise :math:`\epsilon_i`. The mean
    curve is :math:`\mu`, and :math:`m` is a spline through the runs' average. :doc:`/hierarchical`
    gives the priors. The model is original to bayesval.

    Examples
    --------
    >>> import bayesval as bv
    >>> scenario = bv.studies.discrepancy("bias", 0)
    >>> runs, _ = scenario.draw(5)
    >>> model = bv.hierarchical_model(runs, scenario.time)
    >>> [variable.name for variable in model.free_RVs[:3]]
    ['offset_sd', 'gain_sd', 'delay_sd']
    """
    splines, runs = Splines.through(runs, time), np.asarray(runs, float)
    average, scale = splines.average, np.ptp(runs) or np.abs(runs).max() or 1.0
    # The gain scales the curve about zero if it is near zero, and otherwise about its first value.
    pivot = 0 if average.min() - scale / 10 < 0 < average.max() + scale / 10 else average[0]
    shapes = np.array([np.ones(len(splines)), average - pivot, splines.slope])
    shape_norms = np.sqrt(((shapes @ splines.basis.T) ** 2).mean(axis=1))
    shape_norms = np.maximum(shape_norms, [1, 1e-9 * scale, 1e-9 * scale / np.ptp(time)])

    prior_median, prior_sd, envelope = np.full(len(time), scale / 50), 2.0, np.ones(len(splines))
    if repeatability is not None:
        prior_median, prior_sd = np.abs(repeatability) / 2 + 1e-6 * prior_median, 0.6
        envelope = prior_median @ splines.basis / splines.basis.sum(axis=0) / prior_median.mean()
    elif len(runs) == 1:
        raise InputError("the hierarchical model needs two runs that differ, or a repeatability")
    knots = np.arange(len(splines), dtype=float)[:, None]

    with pm.Model(coords={"time": time}) as model:
        # Values in pm.Data can change without recompilation.
        scale, prior_sd = pm.Data("scale", scale), pm.Data("prior_sd", prior_sd)
        shapes, knots = pm.Data("shapes", shapes), pm.Data("knots", knots)
        log_medians = pm.Data("log_medians", np.log(prior_median.mean() / shape_norms))

        offset_sd = pm.LogNormal("offset_sd", log_medians[0], prior_sd)
        gain_sd = pm.LogNormal("gain_sd", log_medians[1], prior_sd)
        delay_sd = pm.LogNormal("delay_sd", log_medians[2], prior_sd)
        effects = shapes * pt.stack([offset_sd, gain_sd, delay_sd])[:, None]

        # Smooth run effects on the value and the timing, whose amplitudes vary over time.
        departure_sd = pm.LogNormal("departure_sd", log_medians[0], prior_sd)
        warp_sd = pm.LogNormal("warp_sd", log_medians[2] - 1, prior_sd)
        profile = pm.Normal("departure_profile", 0, prior_sd / 2, shape=8)
        length = pm.LogNormal("departure_length", pt.log(knots.shape[0] / 8), 1)
        ramps, envelope = (
            pm.Data("spline_ramps", splines.spline_ramps(8)),
            pm.Data("envelope", envelope),
        )
        amplitudes = pt.stack(
            [departure_sd * envelope * pt.exp(ramps @ profile), warp_sd * shapes[2]]
        )
        kernel = pm.gp.cov.Matern32(1, ls=length)

        # The floor keeps the likelihood finite for runs without noise.
        ramps = pm.Data("ramps", splines.ramps(np.clip(len(time) // 15, 2, 8)))
        noise_sd = pm.LogNormal("noise_sd", pt.log(scale / 100), 2.5, shape=ramps.shape[1])
        observe_runs(
            runs,
            splines,
            covariance=effects.T @ effects + amplitudes.T @ amplitudes * kernel(knots),
            noise=1e-4 * scale + pt.exp(ramps @ pt.log(noise_sd)),
            detail=pm.LogNormal("detail", np.log(0.03), 1.5),
            nu=4 if student else None,
        )
    return model
