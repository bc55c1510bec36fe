"""A measured scalar paired with its prediction."""

from typing import NamedTuple

from bayesval.conditions.domain import Conditions


class Pair(NamedTuple):
    """The measured and predicted values of one test, with standard uncertainties in their unit.

    The field names are keys in saved files.

    Attributes
    ----------
    at
        The test conditions.
    sampling
        The standard error from run-to-run variation, which is independent between tests.
    stated
        The user-specified uncertainty of the measurement and of the model inputs.
    distortion
        The estimated bias due to noise, which inflates a peak, for example.
    calibration
        Whether the model was calibrated on this test. If so, all statistics exclude it.
    """

    name: str
    at: Conditions
    measured: float
    predicted: float
    sampling: float = 0.0
    stated: float = 0.0
    distortion: float = 0.0
    calibration: bool = False

    @property
    def uncertainty(self) -> float:
        """The combined standard uncertainty of `sampling` and `stated`."""
        return float((self.sampling**2 + self.stated**2) ** 0.5)
