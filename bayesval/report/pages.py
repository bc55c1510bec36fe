"""The reports on a result, a ranking and a plan. Their layout and prose are in templates/."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike

import numpy as np

from bayesval.errors import InputError
from bayesval.files import require_replaceable
from bayesval.plan.assessment import Assessment
from bayesval.report import (
    canvas,
    conditions,
    curves,
    diagnostics,
    overlay,
    plan_context,
    provenance,
    scores,
    tables,
)
from bayesval.report.argument_checks import require_matching_verdict, require_type
from bayesval.report.markup import write_page
from bayesval.report.text import plan_summary, result_summary
from bayesval.report.text.result_summary import MAX_DETAILED_CHANNELS
from bayesval.text import Rows, format_count, format_list, format_probability
from bayesval.validation.notes import describe_data, list_analysis_notes
from bayesval.validation.ranking import Ranking
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict

_MAX_TITLE_LENGTH = 60
_TEMPLATE_MODULES = {
    "canvas": canvas,
    "conditions": conditions,
    "curves": curves,
    "diagnostics": diagnostics,
    "overlay": overlay,
    "plan_context": plan_context,
    "plan_summary": plan_summary,
    "provenance": provenance,
    "result_summary": result_summary,
    "scores": scores,
    "tables": tables,
}


def write_report(
    result: Result | Assessment, path: str | PathLike[str], *, verdict: Verdict | None = None
) -> None:
    """Write a result as one HTML file, without scripts or external resources.

    Parameters
    ----------
    result : Result or `~bayesval.Assessment`
        The return value of `~bayesval.validate` or `~bayesval.run_plan`.
    path : str or path
        The output file. An existing file is replaced atomically, and only if it is a report.
    verdict : Verdict, optional
        The return value of ``result.verdict``. Without it, the report gives no verdict. It must
        be None for an assessment, which has its plan's verdict.

    Examples
    --------
    >>> import bayesval as bv
    >>> case = bv.studies.discrepancy("bias", 2)
    >>> result = bv.validate(*case.draw(5), time=case.time)
    >>> bv.report.write_report(result, "report.html", verdict=result.verdict(0.5))
    """
    if isinstance(result, Assessment):
        if verdict is not None:
            raise InputError("verdict must be None for an Assessment, which has its plan's verdict")
        require_replaceable(path, "report")
        write_page(
            "plan.html", path, **plan_context.build_template_context(result), **_TEMPLATE_MODULES
        )
        return
    require_type("result", result, Result)
    if verdict is not None:
        require_matching_verdict("verdict", verdict, result)
    require_replaceable(path, "report")
    write_page(
        "result.html",
        path,
        result=result,
        results=[result],
        verdict=verdict,
        notes=result.campaign.notes,
        conclusion_rows=[
            *result_summary.list_findings(result.analysis, verdict),
            *result_summary.list_score_rows(result.analysis),
            ("Compared", describe_data(result.campaign)),
            *(("Note", note) for note in list_analysis_notes(result.analysis)),
        ],
        sampling_rows=diagnostics.list_sampling_details(result),
        verdict_option_rows=provenance.list_verdict_options(verdict, result.campaign),
        channel_title=_format_channel_title(result),
        plotted_channels=result.analysis.rank_channels()[:MAX_DETAILED_CHANNELS],
        difference_channels=(
            curves.rank_verdict_channels(verdict)[:MAX_DETAILED_CHANNELS] if verdict else []
        ),
        has_sampled_model=bool(result.analysis.model.samples),
        has_reference_scatter="reference" not in result.campaign.unreplicated,
        **_TEMPLATE_MODULES,
    )


def write_ranking_report(
    ranking: Ranking, path: str | PathLike[str], *, verdicts: Mapping[str, Verdict] | None = None
) -> None:
    """Write a ranking as one HTML file, without scripts or external resources.

    Parameters
    ----------
    ranking : Ranking
        The return value of `~bayesval.compare`.
    path : str or path
        The output file. An existing file is replaced atomically, and only if it is a report.
    verdicts : dict, optional
        The `~bayesval.Verdict` on any of the candidates, by name.

    Examples
    --------
    >>> import bayesval as bv
    >>> case = bv.studies.discrepancy("bias", 2)
    >>> reference, simulation = case.draw(5)
    >>> models = {"old": simulation, "new": simulation - 0.2}
    >>> ranking = bv.compare(reference, models, time=case.time)
    >>> bv.report.write_ranking_report(ranking, "ranking.html")
    """
    require_type("ranking", ranking, Ranking)
    verdicts = {} if verdicts is None else verdicts
    require_type("verdicts", verdicts, Mapping)
    for name, verdict in verdicts.items():
        if name not in ranking.results:
            raise InputError(
                f"verdicts has the key {name!r}; expected one of the model names: "
                f"{format_list(list(ranking.results))}"
            )
        require_matching_verdict(f"verdicts[{name!r}]", verdict, ranking.results[name])
    results = list(ranking.results.values())
    requirements = dict.fromkeys(
        outcome.requirement for verdict in verdicts.values() for outcome in verdict.requirements
    )
    require_replaceable(path, "report")
    write_page(
        "ranking.html",
        path,
        ranking=ranking,
        results=results,
        verdicts=verdicts,
        notes=ranking.notes,
        alarm_rows=_merge_rows(results, lambda result: result_summary.list_alarms(result.analysis)),
        conclusion_rows=_describe_ranking(ranking, verdicts),
        requirement_rows=[("Required", text) for text in requirements][: tables.MAX_ROWS],
        sampling_rows=_merge_rows(results, diagnostics.list_sampling_details),
        verdict_option_rows=_merge_rows(
            results,
            lambda result: provenance.list_verdict_options(
                verdicts.get(result.name), result.campaign
            ),
        ),
        channel_title=_format_channel_title(results[0]),
        plotted_channels=results[0].analysis.rank_channels()[:MAX_DETAILED_CHANNELS],
        max_models=overlay.MAX_PLOTTED_MODELS,
        **_TEMPLATE_MODULES,
    )


def _format_channel_title(result: Result) -> str:
    """Return the channel names or, if they exceed ``_MAX_TITLE_LENGTH``, their count."""
    names = ", ".join(channels := result.campaign.channels)
    return names if len(names) <= _MAX_TITLE_LENGTH else format_count(len(channels), "channel")


def _describe_ranking(ranking: Ranking, verdicts: Mapping[str, Verdict]) -> Rows:
    """Describe the two best models, and list the models by decision."""
    (best, best_estimate), (runner_up, runner_up_estimate), *_ = ranking.estimates.items()
    certainty = (
        "without runs that differ, nothing shows whether this order would hold again"
        if np.isnan(probability := ranking.beats.loc[best, runner_up])
        else f"the probability that {best} beats it is {format_probability(probability)}"
    )
    rows = [
        ("Best", f"{best}, with {ranking.by} {best_estimate}"),
        ("Runner-up", f"{runner_up}, with {runner_up_estimate}; {certainty}"),
    ]
    if not verdicts:
        return [
            *rows,
            ("Verdict", "none without a tolerance: even the first may not be fit for use"),
        ]
    names_by_decision = tables.group_by_key(
        (verdicts[name].decision if name in verdicts else None, name) for name in ranking.results
    )
    for decision in "valid", "inconclusive", "invalid":
        rows.append((decision.capitalize(), ", ".join(names_by_decision.get(decision, ["none"]))))
    if None in names_by_decision:
        rows.append(("Not judged", ", ".join(names_by_decision[None])))
    return rows


def _merge_rows(results: Sequence[Result], list_rows: Callable[[Result], Rows]) -> Rows:
    """List each distinct row of ``results``, with its model names unless all models have it."""
    texts_by_label = tables.group_by_key(
        (label, (text, result.name)) for result in results for label, text in list_rows(result)
    )
    return [
        (label, text if len(names) == len(results) else f"{text} ({', '.join(names)})")
        for label, texts in texts_by_label.items()
        for text, names in tables.group_by_key(texts).items()
    ]
