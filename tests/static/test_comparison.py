import argparse
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from bayesval import static
from bayesval.cli.static import add_parser
from bayesval.errors import InputError
from tests.static.common import (
    OBSERVATIONS,
    REFERENCE_LIFETIMES,
    SIMULATED_LIFETIMES,
    approx_decimals,
    assert_rate_at_most,
)


def get_decisions(comparison):
    return {finding.method: finding.decision for finding in comparison.findings}


@pytest.fixture
def run_command(capsys):
    def run_static(reference, simulation, *options):
        parser = argparse.ArgumentParser()
        add_parser(parser.add_subparsers())
        paths = ["--reference", str(reference), "--simulation", str(simulation)]
        args = parser.parse_args(["static", *paths, *options])
        assert args.run(args) == 0
        output = capsys.readouterr().out
        return json.loads(output, parse_constant=pytest.fail) if "--json" in options else output

    return run_static


@pytest.fixture
def write_samples(tmp_path):
    def write_files(*samples, header=""):
        paths = [tmp_path / "real.csv", tmp_path / "simulated.csv"]
        for path, values in zip(paths, samples, strict=True):
            np.savetxt(path, values, header=header, comments="")
        return paths

    return write_files


def test_no_method_exceeds_nominal_size_for_small_simulation(rng):
    samples = rng.normal(size=(200, 15))
    decisions_by_trial = [
        get_decisions(static.compare_samples(values[:12], values[12:], family="normal"))
        for values in samples
    ]
    assert len(decisions_by_trial[0]) == 7
    for method in decisions_by_trial[0]:
        assert_rate_at_most(
            [decisions[method] == "rejected" for decisions in decisions_by_trial], 0.05
        )


def test_mood_test_accounts_for_stated_noise(rng):
    x, y = rng.normal(0, np.hypot(1, 3), 300), rng.normal(0, 1, 300)
    assert get_decisions(static.compare_samples(x, y))["mood_test"] == "rejected"
    assert get_decisions(static.compare_samples(x, y, noise=3))["mood_test"] == "not rejected"


def test_rejected_family_marks_parametric_tests_unreliable():
    comparison = static.compare_samples(OBSERVATIONS, 2 * OBSERVATIONS, family="exponential")
    assert get_decisions(comparison)["exponential_test"] == "unreliable"
    assert get_decisions(comparison)["rank_sum_test"] == "rejected"


def test_tolerances_and_bounds_enable_their_methods(rng):
    limits = {"tolerance": 1, "bounds": (0, 20), "spread_tolerance": 0.3, "spread_bounds": (0.1, 3)}
    runs = rng.normal(10.4, 0.4, 100)
    for shift, expected in [
        (0, ["met", "supported", "supported"]),
        (3, ["not met", "not supported", "not supported"]),
    ]:
        assert (
            list(
                get_decisions(static.compare_samples(OBSERVATIONS + shift, runs, **limits)).values()
            )[-3:]
            == expected
        )
    assert (
        "too few"
        in static.compare_samples(OBSERVATIONS, runs[:4], **limits).skipped["equality_test"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "family"),
        ({"family": "exponential"}, "positive"),
        ({"family": "uniform", "noise": 1}, "noise"),
        ({"alpha": np.nan}, "alpha"),
        ({"tolerance": -1}, "tolerance"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"spread_tolerance": 1}, "needs all"),
        ({"random_seed": -1}, "random_seed"),
    ],
)
def test_invalid_options_raise_instead_of_skipping(options, message):
    with pytest.raises(InputError, match=message):
        static.compare_samples(OBSERVATIONS - 10, OBSERVATIONS, **options)


def test_command_prints_json_for_headerless_files(run_command, write_samples):
    output = run_command(
        *write_samples(REFERENCE_LIFETIMES, SIMULATED_LIFETIMES),
        "--family",
        "exponential",
        "--json",
    )
    assert output["assumptions"][0]["p_value"] == approx_decimals(0.981914)
    assert output["findings"][0]["method"] == "exponential_test"
    assert output["findings"][0]["p_value"] == approx_decimals(0.005234)


def test_json_has_null_for_overflowed_statistic(run_command, write_samples):
    output = run_command(
        *write_samples([1e130, 2e130], [1e-200, 3e-200]), "--family", "exponential", "--json"
    )
    assert output["findings"][0]["statistic"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bounds 0 1", "--bounds requests equality_test"),
        ("--family uniform", "--family requests uniform_test"),
    ],
)
def test_skipped_requested_method_raises_after_printing(
    run_command, write_samples, capsys, options, message
):
    with pytest.raises(InputError, match=message):
        run_command(*write_samples([5, 6, 7], [6] * 20), *options.split())
    assert "smirnov_test" in capsys.readouterr().out


def test_table_reports_undersized_samples(run_command, write_samples):
    output = " ".join(run_command(*write_samples([1], [2, 3], header="[/red]miss")).split())
    assert "too small" in output
    assert "Skipped t_test" in output
    assert "not rejected" not in output
    assert "[/red]miss" in output


@pytest.mark.parametrize(
    ("name", "n"), [("BIRNSAUN", 101), ("NELSON3", 59), ("FULLER2", 31), ("VANGEL31", 38)]
)
def test_command_matches_welch_test_on_nist_samples(name, n, run_command, real_data, tmp_path):
    path = real_data / "dataplot" / "lib" / "data" / f"{name}.DAT"
    x = np.loadtxt(path, skiprows=25)
    np.savetxt(tmp_path / "model.txt", 1.1 * x[::2])
    output = run_command(path, tmp_path / "model.txt", "--json")
    assert output["n_reference"] == n
    welch = stats.ttest_ind(x, 1.1 * x[::2], equal_var=False)
    assert output["findings"][0]["p_value"] == pytest.approx(welch.pvalue)
    # All four have an increasing failure rate, so the exponential family is rejected.
    assert "unreliable" in run_command(path, path, "--family", "exponential")


def test_command_module_does_not_import_numpy():
    code = "import sys, bayesval.cli.static; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
