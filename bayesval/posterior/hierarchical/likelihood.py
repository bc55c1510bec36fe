"""The marginal likelihood of runs, with the mean curve and the run effects integrated out.

Weighted least squares splits a run into spline coefficients and a residual, which are independent.
The coefficients are a low-dimensional normal vector, and the residual is noise plus the mean's fine
detail, so the cost is linear in the number of times.

The mean's coefficients have a flat prior. The gain and delay shapes are derived from the runs'
average, so a narrow prior would let a very large gain explain that average.
"""

import math
from functools import cache
from typing import cast

import numpy as np

from bayesval.posterior.hierarchical.splines import Splines
from bayesval.posterior.sampler.libraries import Tensor, pm, pt

# isort: split
# This follows `libraries`, which must install its log filter before PyTensor is imported.
from pytensor.compile.builders import OpFromGraph

_LOG_2PI = math.log(2 * math.pi)


def observe_runs(
    runs: np.ndarray,
    splines: Splines,
    *,
    covariance: pt.TensorLike,
    noise: pt.TensorLike,
    detail: pt.TensorLike,
    nu: float | None = None,
) -> None:
    """Add the likelihood of ``runs`` to the current PyMC model.

    Each run is ``mean + splines.basis @ coefficients + noise``, with its own coefficients. The mean
    and the coefficients are integrated out exactly, so only the variables on which the arguments
    depend are sampled.

    Parameters
    ----------
    runs : ndarray
        Shaped (run, time).
    splines : Splines
        From `Splines.through`.
    covariance : tensor
        The covariance of one run's coefficients, shaped (spline, spline).
    noise : tensor
        The standard deviation of the noise at each time.
    detail : tensor or float
        The standard deviation of the mean's detail that is too fine for the splines, as a
        multiple of the noise's.
    nu : float, optional
        Degrees of freedom, above 2, to make the runs' coefficients follow Student's t. The
        model then gains ``run_scale``: each run's factor on ``covariance``, which is 1 on average.

    Notes
    -----
    The model needs a coordinate ``time``. It gains the observed variable ``runs``, and ``mean``,
    ``spread``, ``noise``, ``new_run`` and ``log_likelihood``. As with
    ``pymc.gp.Marginal.conditional``, ``mean`` and ``new_run`` are conditioned on the runs. Prior
    predictive runs are centred on the observed average.

    Examples
    --------
    A model in which the only run effect is an offset. Pass it to `validate` as ``model``.

    >>> import numpy as np
    >>> import pymc as pm
    >>> import bayesval as bv
    >>> def build_offset_model(runs, time):
    ...     splines = bv.Splines.through(runs, time)
    ...     with pm.Model(coords={"time": time}) as model:
    ...         offset_sd = pm.HalfNormal("offset_sd", 1)
    ...         covariance = offset_sd**2 * np.ones((len(splines), len(splines)))
    ...         noise = pm.HalfNormal("noise_sd", 1) * np.ones(len(time))
    ...         bv.observe_runs(runs, splines, covariance=covariance, noise=noise, detail=0.03)
    ...     return model
    >>> scenario = bv.studies.discrepancy("bias", 0)
    >>> model = build_offset_model(scenario.draw(5)[0], scenario.time)
    >>> [variable.name for variable in model.deterministics]
    ['mean', 'spread', 'noise', 'new_run', 'log_likelihood']
    """
    observed, basis = pm.Data("values", runs), pm.Data("basis", splines.basis)
    origin = pm.Data("origin", splines.basis @ splines.average + splines.spikes)
    # Only four splines are nonzero at each time, so the Gram matrix is built from their products.
    first_indices = np.minimum((splines.basis > 0).argmax(axis=1), len(splines) - 4)
    spline_indices = first_indices[:, None] + np.arange(4)
    basis_values = np.take_along_axis(splines.basis, spline_indices, axis=1)
    pairs = pm.Data(
        "pairs", (len(splines) * spline_indices[:, :, None] + spline_indices[:, None]).ravel()
    )
    products = pm.Data(
        "products", (basis_values[:, :, None] * basis_values[:, None]).reshape(-1, 16)
    )

    scales, new_run_scale = pt.ones(observed.shape[0]), 1.0
    if nu is not None:
        scales = pm.InverseGamma("run_scale", nu / 2, nu / 2 - 1, shape=scales.shape)
        new_run_scale = pm.InverseGamma("new_run_scale", nu / 2, nu / 2 - 1)
    parameters = scales, basis, origin, covariance, noise, detail, pairs, products

    def build_marginal(values: Tensor, scales: Tensor, *others: Tensor) -> _MarginalLikelihood:
        return _MarginalLikelihood(values, None if nu is None else scales, *others)

    pm.CustomDist(
        "runs",
        *parameters,
        logp=lambda *arguments: build_marginal(*arguments).log_density,
        random=_draw_runs,
        signature="(n),(t,k),(t),(k,k),(t),(),(p),(t,q)->(n,t)",
        observed=observed,
    )
    marginal = build_marginal(observed, *parameters)

    def build_normal_curve(name: str, covariance: Tensor, variance: Tensor) -> Tensor:
        """Return a curve with coefficient ``covariance``, and ``variance`` × the noise variance."""
        coefficients = pm.Normal(f"{name}_smooth", shape=basis.shape[1])
        white_noise = pm.Normal(f"{name}_fine", shape=basis.shape[0])
        residuals = marginal.compute_residuals(pt.sqrt(variance) * noise * white_noise)
        return basis @ (pt.linalg.cholesky(covariance) @ coefficients) + residuals

    mean = marginal.mean + build_normal_curve(
        "mean", marginal.pooled_covariance, marginal.detail_fraction / marginal.run_count
    )
    # A spike is the runs' average at one time, so it has that average's standard error.
    spike_sd = pm.Data("spike_weights", (splines.spikes != 0) / np.sqrt(len(runs))) * noise
    mean += spike_sd * pm.Normal("mean_spikes", shape=basis.shape[0])
    pm.Deterministic("mean", mean, dims="time")
    variance = ((basis @ covariance) * basis).sum(axis=1)
    pm.Deterministic("spread", pt.sqrt(pt.maximum(variance, 0)), dims="time")
    pm.Deterministic("noise", noise, dims="time")
    pm.Deterministic(
        "new_run",
        mean
        + build_normal_curve(
            "new_run", pt.mul(new_run_scale, covariance) + marginal.noise_covariance, 1
        ),
        dims="time",
    )
    pm.Deterministic("log_likelihood", marginal.log_density_given_others)


def _draw_runs(*parameters: np.ndarray, rng: np.random.Generator, size: object) -> np.ndarray:
    """Return runs from the distribution whose density `_MarginalLikelihood` computes."""
    scales, basis, origin, covariance, noise, detail = parameters[:6]
    effects = rng.multivariate_normal(
        0 * covariance[0], covariance, len(scales), check_valid="ignore"
    )
    mean = rng.normal(origin, detail * noise)
    return rng.normal(mean + np.sqrt(scales)[:, None] * effects @ basis.T, noise)


class _MarginalLikelihood:
    """The algebra of `observe_runs`. ``origin`` is subtracted to avoid cancellation errors.

    Attributes:
        noise_covariance: The covariance that the noise adds to a run's coefficients.
        covariance: The total covariance of a run's coefficients; one for each run with ``scales``.
        pooled_coefficients: Their precision-weighted average over the runs.
        pooled_covariance: The covariance of that average.
        detail_fraction: The fraction of the average residual's variance that is detail, not noise.
    """

    def __init__(
        self,
        values: Tensor,
        scales: Tensor | None,
        basis: Tensor,
        origin: Tensor,
        covariance: Tensor,
        noise: Tensor,
        detail: Tensor,
        pairs: Tensor,
        products: Tensor,
    ) -> None:
        self.basis, self.origin, self.values = basis, origin, values - origin
        self.run_count = run_count = values.shape[0].astype("float64")
        time_count, self.spline_count = basis.shape
        self.weights, self.residual_dimension = noise**-2, time_count - self.spline_count

        terms = (self.weights[:, None] * products).ravel()
        gram = pt.zeros(self.spline_count**2)[pairs].inc(terms).reshape((self.spline_count,) * 2)
        self.noise_covariance, log_det_gram = _invert_matrix(gram)
        self.moments = (self.values * self.weights) @ basis
        self.coefficients = self.moments @ self.noise_covariance
        self.log_normaliser = -pt.log(noise).sum() - (log_det_gram + time_count * _LOG_2PI) / 2
        self.detail_fraction = run_count * detail**2 / (1 + run_count * detail**2)

        effect_covariance = covariance if scales is None else scales[:, None, None] * covariance
        self.covariance = effect_covariance + self.noise_covariance
        self.precision, self.log_det_covariance = _invert_matrix(self.covariance)
        if scales is None:
            self.pooled_coefficients = self.coefficients.mean(0)
            self.pooled_covariance = self.covariance / run_count
            self.log_det = (run_count - 1) * self.log_det_covariance + self.spline_count * pt.log(
                run_count
            )
        else:
            self.pooled_covariance, log_det_precision = _invert_matrix(self.precision.sum(axis=0))
            self.pooled_coefficients = self.pooled_covariance @ _multiply_rows(
                self.precision, self.coefficients
            ).sum(axis=0)
            self.log_det = self.log_det_covariance.sum() + log_det_precision

    @property
    def log_density(self) -> Tensor:
        """The joint log density of all the runs."""
        deviations = self.coefficients - self.pooled_coefficients
        spline_term = (
            self.log_det
            + (deviations * _multiply_rows(self.precision, deviations)).sum()
            - self.spline_count * _LOG_2PI
        )
        sum_of_squares = (self.values**2 @ self.weights).sum() - (
            self.moments * self.coefficients
        ).sum()
        shared_squares = self.values.mean(axis=0) ** 2 @ self.weights
        shared_squares -= self.moments.mean(axis=0) @ self.coefficients.mean(axis=0)
        residual_term = (
            sum_of_squares
            - self.detail_fraction * self.run_count * shared_squares
            - self.residual_dimension * pt.log1p(-self.detail_fraction)
        )
        return self.run_count * self.log_normaliser - (spline_term + residual_term) / 2

    @property
    def log_density_given_others(self) -> Tensor:
        """Each run's leave-one-out log density, from its residual about the pooled mean."""
        deviations = self.coefficients - self.pooled_coefficients
        precision, log_det_residual = _invert_matrix(self.covariance - self.pooled_covariance)
        spline_term = (
            (deviations * _multiply_rows(precision, deviations)).sum(axis=1)
            + 2 * self.log_det_covariance
            - log_det_residual
        )
        variance_factor = 1 - self.detail_fraction / self.run_count
        residuals = self.compute_residuals(
            self.values - self.detail_fraction * self.values.mean(axis=0)
        )
        residual_term = (
            residuals** 2 @ self.weights / variance_factor
            - self.residual_dimension * pt.log(variance_factor)
        )
        return self.log_normaliser - (spline_term + residual_term) / 2

    @property
    def mean(self) -> Tensor:
        """The conditional expectation of the mean curve."""
        detail = self.detail_fraction * self.compute_residuals(self.values.mean(axis=0))
        return self.origin + self.basis @ self.pooled_coefficients + detail

    def compute_residuals(self, curves: Tensor) -> Tensor:
        """Return ``curves`` minus their weighted least-squares splines."""
        return curves - (curves * self.weights) @ self.basis @ self.noise_covariance @ self.basis.T


def _multiply_rows(matrix: Tensor, rows: Tensor) -> Tensor:
    """Multiply each row by a shared symmetric matrix, or by its own in a batch of matrices."""
    return rows @ matrix if matrix.ndim == 2 else (matrix * rows[:, None]).sum(axis=-1)


def _invert_matrix(matrix: Tensor) -> list[Tensor]:
    """Return the inverse and the log determinant of positive definite matrices."""
    return cast(list[Tensor], _make_inversion_op(matrix.ndim)(matrix))


@cache
def _make_inversion_op(ndim: int) -> OpFromGraph:
    """Return an op with closed-form gradients, which are much cheaper than Cholesky's."""

    def compute_gradient(
        _: object, outputs: list[Tensor], cotangents: list[Tensor]
    ) -> list[Tensor]:
        # The cotangent of an unused output is disconnected, and is not a tensor.
        d_inverse, d_log_det = (
            cotangent if isinstance(cotangent, pt.TensorVariable) else pt.zeros_like(output)
            for cotangent, output in zip(cotangents, outputs, strict=True)
        )
        inverse = outputs[0]
        return [d_log_det[..., None, None] * inverse - inverse @ d_inverse @ inverse]

    matrix = pt.tensor(shape=(None,) * ndim)
    return OpFromGraph(
        [matrix], _invert_by_cholesky(matrix), inline=True, pullback=compute_gradient
    )


def _invert_by_cholesky(matrix: Tensor) -> list[Tensor]:
    factor = pt.linalg.cholesky(matrix)
    inverse_factor = pt.linalg.solve_triangular(factor, pt.eye(matrix.shape[-1]), lower=True)
    log_diagonal = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1))
    return [inverse_factor.mT @ inverse_factor, 2 * log_diagonal.sum(axis=-1)]
