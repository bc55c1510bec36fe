import hashlib
import re

import jinja2
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayesval as bv
from bayesval.report import diagnostics, provenance, tables
from bayesval.report.markup import write_page
from bayesval.report.text import result_summary
from bayesval.text import format_probability
from tests.result_builders import replace_score

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def test_report_starts_with_conclusion_and_lists_options(render_sections, result):
    verdict = result.verdict(0.3, measurement_uncertainty=0.01, alpha=0.1)
    sections = render_sections(result, verdict=verdict)
    expected_order = (
        "conclusion figures metrics segments diagnostics inputs settings provenance reading"
    )
    assert list(sections) == expected_order.split()
    assert sections["conclusion"].startswith("Conclusion Verdict: invalid")
    findings = result_summary.list_findings(result.analysis, verdict)
    for sentence in verdict.explanation, *(text for _, text in findings):
        assert sentence[1:] in sections["conclusion"]
    assert "force from 3 to 3.9 s above" in sections["figures"]
    expected_options = "within 0.3 kN Measurement uncertainty 0.01 kN Level of the verdict 0.1"
    assert sections["settings"].startswith("Settings ")
    assert expected_options in sections["settings"]
    assert "window 25 kernel rbf" in sections["settings"]
    assert f"numpy {np.__version__}" in sections["provenance"]


def test_report_is_independent_of_rc_params(result, tmp_path):
    bv.report.write_report(result, tmp_path / "plain.html")
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        bv.report.write_report(result, tmp_path / "styled.html")
        assert (mpl.rcParams["font.size"], mpl.rcParams["svg.fonttype"]) == (30, "path")
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_report_lists_file_checksums_and_analysis_notes(render_sections, make_runs, tmp_path):
    paths = [tmp_path / f"run {index} é.csv" for index in range(3)]
    for path, run in zip(paths, make_runs(3, seed=0), strict=True):
        run.to_pandas().to_csv(path)
    sections = render_sections(bv.validate(paths[:2], paths[2]))
    assert "No verdict" in sections["conclusion"]
    assert "Note The simulation has no run-to-run spread" in sections["conclusion"]
    for path in paths:
        assert str(path) in sections["inputs"]
        assert f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()}" in sections["provenance"]


def test_report_on_constant_single_runs_has_no_nan(render_sections):
    result = bv.validate(np.full(20, 5.0), np.full(20, 5.0))
    sections = render_sections(result, verdict=result.verdict(0))
    assert "the reference shows no scatter" in sections["conclusion"]
    assert "interval" not in sections["segments"]
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(sections.values()))


def test_report_on_many_channels_plots_three_and_lists_all(render_sections, make_runs):
    channels = [f"TC_{index:02}" for index in range(72)]
    options = {"channels": channels, "time": np.arange(8.0)}
    bias = np.where(np.arange(72) % 30 == 5, 3, 0)
    result = bv.validate(
        make_runs(2, seed=0, **options), make_runs(2, seed=1, bias=bias, **options)
    )
    sections = render_sections(result)
    assert "Of the 72 channels, the 3 with the least skill are drawn" in sections["figures"]
    assert set(re.findall(r"TC_\d+", sections["figures"])) == {"TC_05", "TC_35", "TC_65"}
    assert "The 10 weakest of 72" in sections["segments"]
    assert sorted(re.findall(r"TC_\d+", sections["channels"])) == channels


def test_channel_table_has_decisions_and_passing_tolerances(make_runs):
    sides = [
        make_runs(8, seed=seed, bias=np.array([0, 0.3, 2]) * seed, channels="abc")
        for seed in (0, 1)
    ]
    result = bv.validate(*sides)
    columns = tables.tabulate_channels(result, result.verdict(0.3)).columns
    assert columns["Channel"] == ["c [kN]", "b [kN]", "a [kN]"]
    assert columns["Verdict"] == ["invalid", "inconclusive", "valid"]
    smallest_tolerances = dict(zip("cba", map(float, columns["Smallest to pass"]), strict=True))
    assert result.verdict(smallest_tolerances).decision == "valid"


def test_report_on_long_record_is_small_and_builds_no_tree(render_sections, tmp_path):
    runs = np.random.default_rng(0).normal(size=(2, 6000))
    result = bv.validate(runs, np.zeros(6000), draws=100)
    assert "The 10 weakest of 120" in render_sections(result)["segments"]
    assert "tree" not in vars(result)
    assert (tmp_path / "report.html").stat().st_size < 1_500_000


def test_unconverged_fit_is_in_conclusion_and_first_in_table(render_sections, result):
    from bayesval.posterior.sampler.convergence import ConvergenceChecks

    dims = ("side", "segment", "channel")
    checks = ConvergenceChecks(True, 1.005, 900.0, 800.0, 0, 0.0, 1.0)._asdict()
    mcmc = xr.Dataset({name: (dims, np.full((2, 4, 1), value)) for name, value in checks.items()})
    mcmc["converged"][1, 2], mcmc["r_hat"][1, 2], mcmc["divergences"][1, 2] = False, 1.0, 37
    for name in "mean_consistency", "range_consistency":
        draws = np.broadcast_to(result.segments[name], (4, 1000, 4, 1))
        mcmc[name] = ("chain", "draw", "segment", "channel"), draws
    sampled = replace_score(result, mcmc=mcmc)
    sections = render_sections(sampled)
    assert sections["conclusion"].index("MCMC FAILED") < sections["conclusion"].index("Error")
    assert "7 of 8 fits passed" in sections["diagnostics"]
    failed_row = "simulation", "2", "FAILED", "1.000", "900", "800", "37", "0.0%", "1.0"
    assert diagnostics.tabulate_convergence_checks([sampled]).rows[0] == failed_row
    rows = diagnostics.tabulate_convergence_checks(
        [replace_score(sampled, name=name) for name in "abcd"]
    ).rows
    assert rows[:4] == [(name, *failed_row) for name in "abcd"]
    assert len(rows) == 4 + tables.TRUNCATED_ROW_COUNT


def test_ranking_report_groups_models_by_decision(render_sections, ranking, unusual_names):
    verdicts = {
        name: ranking.results[name].verdict(0.3) for name in (unusual_names[0], unusual_names[3])
    }
    sections = render_sections(ranking, verdicts=verdicts)
    assert f"Best {unusual_names[0]}, with" in sections["conclusion"]
    assert (
        f"Valid {unusual_names[0]} Inconclusive none Invalid {unusual_names[3]}"
        in sections["conclusion"]
    )
    assert f"Not judged {unusual_names[1]}, {unusual_names[2]}" in sections["conclusion"]
    assert (
        f"within 0.3 kN ({unusual_names[0]}, {unusual_names[3]}) Requirements none"
        in sections["settings"]
    )
    assert sections["provenance"].count("simulation values of") == len(unusual_names)


def test_ranking_report_on_single_runs_states_no_probability(render_sections, make_runs):
    models = {"A": make_runs(1, seed=1), "B": make_runs(1, seed=2, bias=1)}
    sections = render_sections(bv.compare(make_runs(1, seed=0), models), verdicts={})
    assert "nothing shows whether this order would hold again" in sections["conclusion"]
    assert "none without a tolerance" in sections["conclusion"]
    assert not re.search(r"\bnan\b", " ".join(sections.values()))


def test_format_probability_never_gives_zero_or_one():
    assert list(map(format_probability, [0, 0.5, 0.996, np.nan])) == ["<0.01", "0.50", ">0.99", "–"]


def test_list_and_dict_options_are_listed_by_element(make_runs):
    sides = [make_runs(2, seed=seed, channels="ab") for seed in (0, 1)]
    options = {"breaks": [2.5, 7], "priors": "flat", "segment_weights": [1, 2, 1]}
    result = bv.validate(*sides, channel_weights={"a": 1, "b": 3}, **options)
    verdict = result.verdict({"a": 2, "b": np.linspace(1, 3, 100)})
    rows = dict(
        provenance.list_options(result) + provenance.list_verdict_options(verdict, result.campaign)
    )
    assert rows["breaks"] == "2.5, 7"
    assert rows["segment_weights"] == "1, 2, 1"
    assert rows["channel_weights"] == "a: 1; b: 3"
    assert rows["priors"].count("spread: inf") == 3
    assert rows["Requirements"] == "within a: 2 kN; b: 1 to 3 kN, varying with time"


def test_failed_write_preserves_existing_file(
    result, ranking, unusual_names, tmp_path, monkeypatch
):
    path = tmp_path / "report.html"
    path.write_text(original_text := '<meta name="generator" content="bayesval 0">')
    mismatched_verdict = ranking.results[unusual_names[0]].verdict(1)
    with pytest.raises(bv.InputError, match="verdict was computed from other runs"):
        bv.report.write_report(result, path, verdict=mismatched_verdict)
    with pytest.raises(bv.InputError, match=r"verdicts\[.*other runs"):
        bv.report.write_ranking_report(
            ranking, path, verdicts={unusual_names[1]: mismatched_verdict}
        )
    with pytest.raises(bv.InputError, match="verdicts has the key 'unknown'"):
        bv.report.write_ranking_report(ranking, path, verdicts={"unknown": mismatched_verdict})
    with pytest.raises(bv.InputError, match="cannot write"):
        bv.report.write_report(result, tmp_path / "absent" / "report.html")
    monkeypatch.setattr(Figure, "savefig", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bv.report.write_report(result, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [original_text]


def test_pmma_report_has_recorded_credibility(render_sections, real_data):
    pmma = real_data / "matl-db" / "PMMA"
    sides = [
        sorted(pmma.glob(f"Validation_{directory}/*q50_MLR*"))
        for directory in ("Data/*", "Results/UMET")
    ]
    sections = render_sections(bv.validate(*sides, span=(0, 399)))
    assert "credibility 0.707" in sections["conclusion"]
    assert "3 from 150 to 199 s 0.597" in sections["segments"]


def test_undefined_template_variable_raises_and_writes_no_file(tmp_path):
    with pytest.raises(jinja2.UndefinedError, match="'channel_title' is undefined"):
        write_page("result.html", tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_report_on_paired_runs_lists_pairs_and_explains_small_p_value(render_sections, make_runs):
    result = bv.validate(make_runs(8, seed=0), make_runs(8, seed=1, bias=0.5), paired=True)
    sections = render_sections(result, verdict=result.verdict(2, limits={"bias": 2}))
    assert "Verdict: valid" in sections["conclusion"]
    assert "the two sides do differ" in sections["conclusion"]
    assert "The requirements, which are judged together" in sections["conclusion"]
    assert "The pairs. Test Simulation" in sections["inputs"]


def test_report_on_ranked_result_names_model_and_plots_worst_differences(
    render_sections, ranking, multichannel_result, unusual_names, tmp_path
):
    render_sections(ranking.results[unusual_names[2]])
    title = f"<title>Validation report: force, by {unusual_names[2]}</title>"
    assert title in (tmp_path / "report.html").read_text(encoding="utf-8")
    sections = render_sections(multichannel_result, verdict=multichannel_result.verdict(0.2))
    assert "and the 3 that stand worst against the tolerance" in sections["figures"]


def test_report_on_posterior_draws_plots_model_and_lists_its_checks(render_sections, make_runs):
    reference = make_runs(4, seed=0)
    offsets = np.random.default_rng(0).normal(0, 0.025, (4, 500, 1))
    mean = reference.mean("run").to_numpy()[:, 0] + offsets
    model = {"reference": {"mean": mean, "spread": np.full_like(mean, 0.05)}}
    sections = render_sections(bv.validate(reference, make_runs(1, seed=1), model=model))
    assert "The model of force" in sections["figures"]
    assert "1 of 1 fit passed the checks" in sections["diagnostics"]
    assert "reference passed" in sections["diagnostics"]


@pytest.mark.slow
def test_ranking_report_on_many_models_plots_only_first_twenty(render_sections, make_runs):
    options = {"channels": "ab", "time": np.arange(8.0)}
    models = {f"m{index}": make_runs(1, seed=1, bias=index, **options) for index in range(21)}
    sections = render_sections(bv.compare(make_runs(1, seed=0, **options), models))
    assert "for the first 20" in sections["ranking"]
    assert "the row's model" not in sections["ranking"]
    assert sections["models"].count("in the channel with the least skill") == 20
    assert "21. m20" in sections["models"]
