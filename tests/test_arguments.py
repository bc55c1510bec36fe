import numpy as np
import pytest

from bayesval import InputError
from bayesval.arguments import require_at_least, require_between, require_count


def test_checks_return_builtin_numbers():
    checked = [
        require_count("draws", np.int64(3), 1, 3),
        require_between("alpha", np.float32(0.5), 0, 1),
        require_at_least("size", 0, 0),
    ]
    assert [(type(value), value) for value in checked] == [(int, 3), (float, 0.5), (float, 0)]


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1", None])
def test_invalid_value_error_names_argument(value):
    for check, limits in (require_count, [0]), (require_between, [0, 2]), (require_at_least, [0]):
        with pytest.raises(InputError, match="size must be"):
            check("size", value, *limits)
