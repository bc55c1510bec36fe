"""The report on a plan, and the figures across conditions."""

import html
import re

import numpy as np
import pytest

import bayesval as bv
from bayesval.report.text.plan_summary import MAX_TABLE_ROWS

CURVE = 2 + np.sin(np.linspace(0, 3, 20))
DEFAULTS = {"measurement_uncertainty": 0.01, "draws": 100}


def test_plan_report_orders_sections_and_conclusion(render_sections, assessment, unusual_names):
    sections = render_sections(assessment)
    assert list(sections) == [
        "conclusion",
        "domain",
        "across",
        "cases",
        "settings",
        "provenance",
        "reading",
    ]
    conclusion = sections["conclusion"]
    for phrase in (
        "not met",
        "NOT DONE",
        "The error and its causes",
        "EXTRAPOLATION",
        "Date and signature",
    ):
        assert phrase in conclusion
    assert (
        conclusion.index(unusual_names[1])
        < conclusion.index("Verdict on")
        < conclusion.index("What to do next")
    )
    assert "The model was tuned on this case" in sections["cases"]


@pytest.mark.slow
def test_plan_report_on_many_cases_plots_only_worst(render_sections):
    case_count, displayed_count = MAX_TABLE_ROWS + 1, MAX_TABLE_ROWS - 2
    cases = [
        {"name": f"bias {index}", "reference": CURVE, "simulation": CURVE + 0.1 * index}
        for index in range(case_count)
    ]
    plan = {"case": cases, "accept": {"tolerance": 0.55}, "defaults": DEFAULTS}
    assessment = bv.run_plan(plan, workers=1)
    sections = render_sections(assessment, keep_markup=True)
    worst, *_ = assessment.first.sort_cases_by_severity()
    assert worst.status == "invalid"
    linked_names = re.findall(r'href="#case-\d+">(.*?)<', sections["conclusion"])
    assert (linked_names[0], len(linked_names)) == (worst.name, displayed_count)
    assert sections["cases"].count("<article") == case_count
    assert sections["cases"].count("<figure") == 2 * displayed_count
    assert "gives the cases no conditions" in sections["domain"]


def test_plan_report_on_many_models_lists_all_in_details(render_sections):
    models = {f"model_{index}": CURVE + 0.01 * index for index in range(MAX_TABLE_ROWS + 1)}
    case = {"name": "only", "reference": CURVE, "simulation": models}
    plan = {"case": [case], "accept": {"tolerance": 1}, "defaults": DEFAULTS}
    sections = render_sections(bv.run_plan(plan, workers=1))
    assert f"model_{MAX_TABLE_ROWS}" not in sections["conclusion"]
    assert re.findall(r"model_\d+", sections["details"]) == list(models)


def test_plan_report_without_requirements_has_no_status_or_difference(render_sections):
    cases = [
        {"name": f"load {load}", "at": {"load": load}}
        | {"reference": load * CURVE, "simulation": (1.1 * load + 0.1) * CURVE}
        for load in (1, 2, 3)
    ]
    sections = render_sections(
        bv.run_plan({"case": cases, "defaults": DEFAULTS}, workers=1), keep_markup=True
    )
    assert "No verdict" in sections["conclusion"]
    assert "<h3>load 1</h3>" in sections["cases"]
    assert sections["cases"].count("<figure") == len(cases)
    assert "all tests sharing one stated error" in sections["reading"]


def test_report_on_pairs_table_has_no_absolute_paths(render_sections, tmp_path):
    (tmp_path / "drag.csv").write_text("angle,E,M\n1,-1,0.5\n2,2,2.4\n3,3,3.1\n4,5,5.9\n")
    plan = "[[pairs]]\ntable = 'drag.csv'\nmeasured = 'E'\npredicted = 'M'\nat = 'angle'"
    (tmp_path / "plan.toml").write_text(plan)
    sections = render_sections(bv.run_plan(tmp_path / "plan.toml"), keep_markup=True)
    assert "No verdict" in sections["conclusion"]
    assert sections["across"].count("<figure") == 2
    assert "drag.csv" in sections["provenance"]
    assert plan in html.unescape(sections["settings"])
    assert str(tmp_path) not in html.unescape("".join(sections.values()))


def test_plan_report_lists_all_failed_cases_in_details(render_sections, tmp_path):
    cases = [
        {"name": f"missing {index}", "reference": tmp_path / f"{index}.csv", "simulation": CURVE}
        for index in range(4)
    ]
    cases.append({"name": "tuned", "reference": CURVE, "simulation": CURVE, "calibration": True})
    sections = render_sections(bv.run_plan({"case": cases, "defaults": DEFAULTS}, workers=1))
    assert "The error and its causes" not in sections["conclusion"]
    assert sections["details"].count("Not done") == 4
    assert "All models" not in sections["details"]


def test_plan_report_states_independent_errors(render_sections):
    cases = [
        {"at": {"load": load}, "reference": load * CURVE, "simulation": (load + 0.1) * CURVE}
        for load in (1, 2, 3)
    ]
    plan = {"case": cases, "defaults": DEFAULTS, "independent_errors": True}
    sections = render_sections(bv.run_plan(plan, workers=1))
    assert "each test's stated error is its own" in sections["reading"]


def test_plan_report_rejects_verdict(assessment, result, tmp_path):
    with pytest.raises(bv.InputError, match="verdict must be None"):
        bv.report.write_report(assessment, tmp_path / "report.html", verdict=result.verdict(1))


def test_plot_pairs_and_plot_trend_show_each_pair():
    measured, predicted, x = np.array([[10, 20, 30, 40.0], [11, 21, 36, 42], [1, 2, 3, 4]])
    accuracy = bv.across(measured, predicted, at={"x": x}, calibration=x == 2)
    [ax] = bv.report.plot_pairs(accuracy).axes
    tests, calibration = (container[0].get_xydata().tolist() for container in ax.containers)
    assert (tests, calibration) == ([[10, 11], [30, 36], [40, 42]], [[20, 21]])
    assert ax.get_xlim() == ax.get_ylim()
    [ax] = bv.report.plot_trend(accuracy).axes
    assert ax.containers[0][0].get_ydata().tolist() == pytest.approx([10, 20, 5])
    with pytest.raises(bv.InputError, match="varies between the tests: x"):
        bv.report.plot_trend(accuracy, "y")


def test_plot_models_shows_reference_mean_and_every_model_mean(ranking):
    [ax] = bv.report.plot_models(ranking).axes
    sides = [result.campaign.simulation for result in ranking.results.values()]
    sides.insert(0, next(iter(ranking.results.values())).campaign.reference)
    for line, side in zip(ax.lines, sides, strict=True):
        np.testing.assert_allclose(line.get_ydata(), side.values.mean(axis=0)[:, 0])
