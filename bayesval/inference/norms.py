"""Draws of the root mean square of a curve that is estimated with sampling error.

With d the estimated curve, δ the true curve and e = d − δ, ‖d‖² = ‖δ‖² + 2δ·e + ‖e‖². So ‖d‖² is
biased upwards by E‖e‖², and the squared norm of a drawn curve by twice that.
"""

import numpy as np

from bayesval.data.signals import compute_rms
from bayesval.inference.bias_correction import compute_ranks, interpolate_quantiles


def project_errors(curve: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each drawn error's component parallel to ``curve``, and its norm: (draw, 2)."""
    parallel = errors @ (weights * curve / (compute_rms(curve, weights) or 1))
    return np.column_stack([parallel, compute_rms(errors, weights)])


def compute_uncorrected_norms(norm: float, projections: np.ndarray) -> np.ndarray:
    """Return ‖d + e‖ for each row of `project_errors`, where ``norm`` is ‖d‖."""
    parallel, error_norms = projections.T
    return np.asarray(np.sqrt(np.maximum(norm**2 + 2 * norm * parallel + error_norms**2, 0)))


def compute_calibrated_norms(
    norm: float, projections: np.ndarray, variance: float, noise_variance: float
) -> np.ndarray:
    """Return draws of ‖δ‖, given ``norm`` = ‖d‖ and ``variance`` = E‖e‖².

    Each draw adds the error parallel to d to ``norm``. The lower half then subtracts ``variance``
    from the square. Only its part ``noise_variance`` is certain to have increased ‖d‖, because a
    smooth error may have cancelled part of δ. So the upper half subtracts only ``noise_variance``,
    and adds a quarter of the squared smooth error orthogonal to d.
    """
    parallel, error_norms = projections.T
    levels = (compute_ranks(parallel) + 0.5) / len(parallel)
    error_quantiles = interpolate_quantiles(error_norms, np.maximum(2 * levels - 1, 0))
    orthogonal_squares = np.maximum(
        (1 - noise_variance / (variance or 1)) * error_quantiles**2 - parallel**2, 0
    )
    correction = np.where(levels < 0.5, -variance, orthogonal_squares / 4 - noise_variance)
    return np.asarray(np.sqrt(np.maximum(np.maximum(norm + parallel, 0) ** 2 + correction, 0)))
