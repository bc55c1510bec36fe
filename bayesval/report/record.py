"""The layout of the ``--json`` output. The record schemas in `storage` give each object's keys."""

import math
from collections.abc import Mapping
from functools import partial

from bayesval.credibility.consistency import SCORE_COMPONENTS
from bayesval.inference.estimate import Estimate
from bayesval.plan.assessment import Assessment
from bayesval.plan.model_result import ModelResult
from bayesval.report.text.plan_summary import describe_causes, list_next_steps
from bayesval.storage.codec import Record
from bayesval.storage.plan_records import PLAN_CODEC
from bayesval.validation.ranking import Ranking
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict

_encode_json = partial(PLAN_CODEC.encode_value, target="json")
_ABSENT_TEST = {"p_value": None, "smallest_p_value": None, "differs_in": None}


def build_result_record(result: Result, verdict: Verdict | None) -> Record:
    """Return the summary's content, with every metric, channel and segment."""
    data, analysis, score = result.campaign, result.analysis, result.analysis.score
    starts, ends = score.segment_gp.get_time_bounds(data.time)
    answers = _encode_json(analysis)
    return {
        **_build_overview_record(result, verdict),
        "metrics": _build_metric_records(result),
        "diagnosis": {
            channel: _encode_json(result.diagnosis(channel))
            | _encode_json(analysis.get_timing(channel_index))
            for channel_index, channel in enumerate(data.channels)
        },
        "comparison_error": {
            channel: analysis.summarise_error_budget(channel) for channel in data.channels
        },
        "pairs": list(zip(data.reference.names, data.simulation.names, strict=True))
        if data.paired
        else None,
        **(answers.pop("test") or _ABSENT_TEST),
        **answers,
        **_build_score_record(result),
        "perfect_simulation": _encode_json(result.perfect),
        "covariation": result.covariation,
        "segments": [
            {
                "channel": channel,
                "start": starts[segment_index],
                "end": ends[segment_index],
                "weight": score.weights.segments[segment_index],
                "credibility": score.segment_scores[segment_index, channel_index],
                **dict(zip(SCORE_COMPONENTS, components, strict=True)),
            }
            for channel_index, channel in enumerate(data.channels)
            for segment_index, components in enumerate(score.components[:, channel_index])
        ],
        "runs": {"reference": data.reference.names, "simulation": data.simulation.names},
        **_build_input_record(result),
        "notes": result.notes,
    }


def build_ranking_record(ranking: Ranking, verdicts: Mapping[str, Verdict]) -> Record:
    """Return the candidates in rank order."""
    return {
        "by": ranking.by,
        "ranking": [
            {
                "model": name,
                **_build_overview_record(result, verdicts.get(name)),
                "ranked_by": _encode_json(ranking.estimates[name]),
                "p_value": result.p_value,
                **_build_score_record(result),
                "runs": result.campaign.simulation.names,
                "best": ranking.table.loc[name, "best"],
                "beats": ranking.beats.loc[name].drop(name).to_dict(),
            }
            for name, result in ranking.results.items()
        ],
        **_build_input_record(next(iter(ranking.results.values()))),
        "notes": ranking.notes,
    }


def build_assessment_record(assessment: Assessment) -> Record:
    """Return the first model's record, with all records under "models" if there are several."""
    models = [_build_model_record(model_result) for model_result in assessment.models.values()]
    return {
        **_encode_json(assessment.heading),
        **models[0],
        "errors": assessment.errors,
        "models": models if len(models) > 1 else None,
    }


def _build_model_record(model_result: ModelResult) -> Record:
    return {
        "model": model_result.model,
        "verdict": model_result.decision,
        "explanation": model_result.explanation,
        "skill": model_result.skill,
        "causes": [text for _, text in describe_causes(model_result)],
        "next_steps": list_next_steps(model_result),
        "errors": model_result.errors,
        "domain": model_result.domain.levels,
        "cases": [
            _encode_json(case)
            | {"verdict": None}
            | (build_result_record(case.result, case.verdict) if case.result else {})
            for case in model_result.cases.values()
        ],
        "across": _encode_json(model_result.across),
        "predictions": _encode_json(model_result.expectations),
    }


def _build_overview_record(result: Result, verdict: Verdict | None) -> Record:
    verdict_record = verdict and {
        "verdict": verdict.decision,
        "runs_needed": verdict.runs_needed,
        "verdict_evidence": _encode_json(verdict),
    }
    return (verdict_record or {}) | {
        "omissions": result.campaign.omissions,
        "rms_error": result.metric("rms_error").value
        if len(result.campaign.channels) == 1
        else None,
        "skill": result.metric("skill").value,
        "causes": result.diagnosis().sentences,
    }


def _build_metric_records(result: Result) -> Record:
    """Return each metric overall and by channel. One with a unit has no mean over channels."""
    estimates_by_metric: dict[str, dict[str, Estimate]] = {}
    for (name, channel), estimate in result.analysis.tabulate_estimates().items():
        estimates_by_metric.setdefault(name, {})[channel] = estimate
    return {
        name: _encode_json(
            result.metric(name)
            if len(result.campaign.channels) == 1 or result.analysis.is_dimensionless(name)
            else Estimate(name, math.nan)
        )
        | {"channels": _encode_json(estimates)}
        for name, estimates in estimates_by_metric.items()
    }


def _build_score_record(result: Result) -> Record:
    return {
        "credibility": result.credibility,
        "interval": result.interval() if result.has_interval else None,
        "channels": result.channels,
        "unconverged": result.unconverged,
        "share_misfitted": result.share_misfitted,
    }


def _build_input_record(result: Result) -> Record:
    data, options = result.campaign, result.analysis.options
    return {
        "span": data.time[[0, -1]].tolist(),
        "times": len(data.time),
        "time_unit": data.time_unit,
        "units": dict(zip(data.channels, data.units, strict=True)),
        "inference": options.inference,
        "seed": options.random_seed,
    }
