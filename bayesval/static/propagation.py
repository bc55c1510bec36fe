"""Predictions for partially characterised experiments (Ling & Mahadevan 2013)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import ndtr

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.predictions import (
    MixturePrediction,
    NormalPrediction,
    Prediction,
    ScipyDistribution,
    ScipyPrediction,
    as_prediction,
    is_scipy_distribution,
)
from bayesval.static.quadrature import append_axes, compute_logsumexp

_MAX_Z_SCORE = 7  # covers all but 3e-12 of the input's probability
_MAX_CHECKED_Z_SCORE = 4.5  # beyond this, the probability is too small for the spacing to matter
_MAX_NODE_SPACING = 1.25  # in standard deviations; keeps the quadrature error below 1e-5


class PropagatedPrediction(MixturePrediction):
    """A prediction marginalised over an unmeasured input, with one component for each z-score."""

    def __init__(self, components: Prediction, z_scores: np.ndarray, shared: bool) -> None:
        super().__init__(components, np.exp(-0.5 * z_scores**2))
        self._is_checked, self._shared = np.abs(z_scores) < _MAX_CHECKED_Z_SCORE, shared
        self.shared_variance = self.between_variance if shared else 0.0

    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        self._require_node_spacing(noise, replicate_count=1)
        return super().compute_log_probability(low, high, noise)

    def compute_log_likelihood(self, low: np.ndarray, high: np.ndarray, noise: float) -> np.ndarray:
        if not self._shared:
            return super().compute_log_likelihood(low, high, noise)
        self._require_node_spacing(noise, replicate_count=len(low))
        shape = (-1, *self.shape)
        joint = sum(
            self._evaluate_components(lows.reshape(shape), highs.reshape(shape), noise)
            for lows, highs in zip(low, high, strict=True)
        )
        return compute_logsumexp(joint + np.log(self.weights), axis=1).reshape(low.shape[1:])

    def _require_node_spacing(self, noise: float, replicate_count: int) -> None:
        spacings = np.abs(np.diff(self.components.mean[self._is_checked], axis=0))
        variances = self.components.variance[self._is_checked][1:] + noise**2
        if np.any(spacings > _MAX_NODE_SPACING * np.sqrt(variances / replicate_count)):
            raise InputError(
                f"the prediction's mean changes by more than {_MAX_NODE_SPACING} standard "
                "deviations between adjacent nodes; call propagate with more nodes, set noise, or "
                "pass a sample of the model's outputs"
            )


def propagate(
    model: Callable[[np.ndarray], ArrayLike | ScipyDistribution],
    unknown: ScipyDistribution | checks.Bounds,
    *,
    shared: bool = False,
    nodes: int = 513,
) -> Prediction:
    r"""Average a model's prediction over an input that was not measured.

    For several unknown inputs, simulate them yourself and pass the outputs as a sample.

    Parameters
    ----------
    model : callable
        Takes an array of inputs, with ``nodes`` rows and then the axes of the experiments. Returns
        outputs of that shape, or a SciPy distribution whose parameters have that shape.
    unknown : SciPy distribution or (low, high)
        The input's distribution, or the range over which it is uniform. Arrays give one for each
        experiment.
    shared : bool, default False
        Whether all repeats of an experiment had the same unknown input. If they had, use
        `equality_test`, `z_test` or `t_test`.
    nodes : int, default 513
        The number of inputs at which the model is evaluated.

    Returns
    -------
    prediction
        To pass as the ``prediction`` of another method.

    Notes
    -----
    If the input :math:`x` has the density :math:`\pi`, the output has the density

    .. math:: f(y) = \int f(y \mid x) \, \pi(x) \, dx.

    Tests that use only its mean and variance treat it as normal, which is an approximation.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The idea is from the paper, and the formulas are derived.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> prediction = static.propagate(lambda x: stats.norm(x, 0.5), (9.5, 10.5))
    >>> round(static.equality_test(10.6, prediction, bounds=(8, 12), noise=0.1).bayes_factor, 2)
    1.63
    """
    if is_scipy_distribution(unknown):
        distribution = ScipyPrediction(unknown)
    else:
        low, high = checks.require_bounds(unknown, "unknown")
        distribution = ScipyPrediction(stats.uniform(low, high - low))
    # As a function of the z-score, the integrand decays at both ends, so the trapezoidal rule
    # converges fastest.
    nodes = require_count("nodes", nodes, 33, size_limits.DRAWS)
    z_scores = np.linspace(-_MAX_Z_SCORE, _MAX_Z_SCORE, nodes)
    inputs = distribution.ppf(ndtr(append_axes(z_scores, len(distribution.shape))))
    outputs = model(inputs)
    components = (
        as_prediction(outputs)
        if is_scipy_distribution(outputs)
        else NormalPrediction(checks.require_finite(outputs, "model's output"), 0.0)
    )
    if components.shape != inputs.shape:
        raise InputError(
            f"model must return one prediction for each input, in shape {inputs.shape}; "
            f"got shape {components.shape}"
        )
    return PropagatedPrediction(components, z_scores, shared)
