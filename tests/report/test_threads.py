"""Thread safety of reports: all threads share rcParams and the warnings filters."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import bayesval as bv


def get_rc_params():
    return {name: mpl.rcParams[name] for name in mpl.rcParams if name != "backend"}


@pytest.mark.slow
def test_concurrent_reports_equal_serial_report_and_preserve_global_state(make_runs, tmp_path):
    sides = (make_runs(3, seed=seed, channels=("力",)) for seed in (0, 1))
    result = bv.validate(*sides, permutations=19)
    bv.report.write_report(result, tmp_path / "serial.html")
    paths = [tmp_path / f"{number}.html" for number in range(3)]
    with mpl.rc_context({"font.size": 30, "lines.linewidth": 9}), ThreadPoolExecutor(3) as pool:
        original_state = get_rc_params(), list(warnings.filters)
        list(pool.map(lambda path: bv.report.write_report(result, path), paths))
        assert (get_rc_params(), warnings.filters) == original_state
    assert {path.read_bytes() for path in paths} == {(tmp_path / "serial.html").read_bytes()}


def test_global_state_changed_during_rendering_is_preserved(result, tmp_path, monkeypatch):
    def change_global_state(*args, **kwargs):
        mpl.rcParams.update({"font.size": 20, "axes.grid": True})
        warnings.filterwarnings("ignore", "concurrent filter")

    monkeypatch.setattr(Figure, "savefig", change_global_state)
    with mpl.rc_context({"font.size": 30}), warnings.catch_warnings():
        expected = get_rc_params() | {"font.size": 20, "axes.grid": True}
        bv.report.write_report(result, tmp_path / "report.html")
        assert get_rc_params() == expected
        assert warnings.filters[0][1].pattern == "concurrent filter"
