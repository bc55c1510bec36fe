import numpy as np
import pytest
from sklearn.gaussian_process import kernels as sk

import bayesval as bv
from bayesval.credibility.gp.kernels import as_kernel
from bayesval.credibility.gp.spectrum import KernelSpectrum

EVEN_X, UNEVEN_X = np.linspace(-0.5, 0.5, 11), np.array([-0.5, -0.499, -0.2, 0.05, 0.3, 0.5])


def reconstruct_matrix(kernel, x, length, period=np.inf):
    [(eigenvalues, eigenvectors)] = KernelSpectrum(as_kernel(kernel), x, period).decompose_at(
        [np.log(length)]
    )
    return eigenvectors * eigenvalues @ eigenvectors.T


@pytest.mark.parametrize("x", [EVEN_X, UNEVEN_X])
@pytest.mark.parametrize("nu", [0.05, 0.3, 0.5, 1, 1.5, 2.5, 3.7, 20, np.inf])
@pytest.mark.parametrize("length", [0.01, 0.3, 50])
def test_matern_equals_bessel_form(x, nu, length):
    expected = sk.Matern(length, nu=nu)(x[:, None])
    np.testing.assert_allclose(reconstruct_matrix(f"matern:{nu}", x, length), expected, atol=1e-11)


def test_matern_tends_to_rbf_where_bessel_functions_overflow():
    np.testing.assert_allclose(
        reconstruct_matrix("matern:1e6", EVEN_X, 0.2), sk.RBF(0.2)(EVEN_X[:, None]), atol=1e-6
    )


@pytest.mark.parametrize("x", [EVEN_X, UNEVEN_X])
def test_periodic_and_polynomial_kernels_equal_scikit_learn(x):
    periodic = sk.ExpSineSquared(2 * np.pi * 0.1 / 0.4, 0.4)(x[:, None])
    np.testing.assert_allclose(reconstruct_matrix("periodic", x, 0.1, 0.4), periodic, atol=1e-12)
    for name, degree in ("linear", 1), ("polynomial", 2), ("polynomial:3", 3):
        expected = (sk.DotProduct(0.7) ** degree)(x[:, None])
        np.testing.assert_allclose(
            reconstruct_matrix(name, x, 0.7), expected / expected[0, 0], atol=1e-12
        )


@pytest.mark.parametrize("name", ["gauss", "matern:0", "matern:x", "polynomial:1.5", "rbf:2", None])
def test_invalid_kernel_name_raises(name):
    with pytest.raises(bv.InputError, match="kernel"):
        as_kernel(name)


def test_invalid_stationary_kernel_raises():
    with pytest.raises(bv.InputError, match="must be 1 at r = 0"):
        bv.Kernel.stationary("twice", lambda r, xp: 2 * xp.exp(-r))
    with pytest.raises(bv.InputError, match="built in"):
        bv.Kernel.stationary("Matern", lambda r, xp: xp.exp(-r))
    with pytest.raises(bv.InputError, match="not positive definite"):
        reconstruct_matrix(bv.Kernel.stationary("box", lambda r, xp: 1.0 * (r < 1)), EVEN_X, 0.35)
