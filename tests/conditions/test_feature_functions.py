"""Features that the user defines by a function."""

import numpy as np
import pytest

from bayesval.conditions.features import Feature
from bayesval.errors import InputError

TIME = np.arange(4.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda curve, time: curve[99], "raised IndexError"),
        (lambda curve, time: None, "must return one number, not None"),
        (lambda curve, time: curve, "must return one number, not array"),
    ],
)
def test_failing_feature_function_raises_input_error(function, message):
    with pytest.raises(InputError, match=message):
        Feature(function)(TIME**2, TIME, 1)
