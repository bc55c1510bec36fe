"""Compute one model's accuracy across the conditions of its cases, and its predictions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesval.conditions.accuracy import Accuracy, Expectation, estimate_accuracy
from bayesval.conditions.features import Feature, FeatureExtractor, find_unit_conversions
from bayesval.conditions.pairs import Pair
from bayesval.data.alignment.conversion import AffineConversion
from bayesval.data.names import find_name_indices, normalise_name
from bayesval.errors import InputError
from bayesval.plan.cases import Case
from bayesval.plan.tables import PredictTable
from bayesval.text import append_unit, format_list, format_name_list
from bayesval.validation.result import Result

type AccuracyByChannel = dict[str, dict[str, Accuracy]]  # by channel, then by feature

PAIRS_FEATURE = "value"  # the feature name of a table of pairs


class _CaseChannel(NamedTuple):
    """One channel of one case, with the conversions to the units of its group's first case."""

    case: Case
    result: Result
    channel_index: int
    conversions: list[AffineConversion]


def estimate_accuracies(
    cases: Sequence[Case], features: Mapping[str, Feature], independent_errors: bool
) -> tuple[AccuracyByChannel, list[str]]:
    """Return the accuracy of each channel's features, and an error for each feature that failed."""
    accuracies: AccuracyByChannel = {}
    errors = [
        f"feature {name!r}: no case has a channel {feature.channel!r}"
        for name, feature in features.items()
        if feature.channel is not None
        and not any(
            feature.is_applicable_to(channel) for case in cases for channel in case.channels
        )
    ]
    notes = []
    if unread := [case.name for case in cases if not (case.result or case.calibration)]:
        notes.append(f"Left out what could not be read: {format_name_list(unread)}.")
    if incomplete := [
        case.name for case in cases if case.result and case.result.campaign.omissions
    ]:
        notes.append(
            f"The values miss a stretch that was not compared in {format_name_list(incomplete)}."
        )
    for group in _group_channels(cases):
        data, index = group[0].result.campaign, group[0].channel_index
        channel, unit = data.channels[index], data.units[index]
        label = append_unit(channel, unit, "{} [{}]") if channel in accuracies else channel
        if label in accuracies:
            label += "'"
        pairs: dict[str, list[Pair]] = {
            name: [] for name, feature in features.items() if feature.is_applicable_to(channel)
        }
        for case, result, index, conversions in group:
            align_timing = result.analysis.options.align_timing
            output = FeatureExtractor(result.campaign, index, conversions, align_timing)
            template = Pair(case.name, case.at, np.nan, np.nan, calibration=case.calibration)
            for name in list(pairs):
                try:
                    pairs[name].append(output.compute_pair(features[name], template))
                except InputError as error:
                    text = error.message.render("toml")
                    errors.append(f"feature {name!r}, in case {case.name!r}: {text}")
                    del pairs[name]
        accuracies[label] = {
            name: _estimate_feature_accuracy(
                f"{name} of {label}",
                features[name].derive_unit(unit, data.time_unit),
                feature_pairs,
                independent_errors,
                notes,
            )
            for name, feature_pairs in pairs.items()
        }
    for name in features:
        estimates = [by_feature[name] for by_feature in accuracies.values() if name in by_feature]
        if estimates and not any(accuracy.pairs for accuracy in estimates):
            errors.append(
                f"feature {name!r}: no case has a value on both sides; check that its span, time "
                "or level lies within the runs"
            )
    return accuracies, errors


def compute_expectation(
    accuracies: AccuracyByChannel, prediction: PredictTable, model: str
) -> Expectation:
    """Return the answer to one ``predict`` table for ``model``."""
    channels = list(accuracies)
    indices = (
        range(len(channels))
        if prediction.channel is None
        else find_name_indices(prediction.channel, channels)
    )
    if len(indices) != 1:
        raise InputError(f"channel must name one of {format_list(channels, most=20)}")
    features = accuracies[channels[indices[0]]]
    feature = prediction.feature or ("peak" if "peak" in features else PAIRS_FEATURE)
    if feature not in features:
        raise InputError(f"feature must be one of {format_list(list(features), most=20)}")
    predicted = prediction.predicted
    if isinstance(predicted, Mapping):
        if model not in predicted:
            raise InputError(f"predicted has no value for the model {model!r}")
        predicted = predicted[model]
    return features[feature].expect(
        prediction.at, predicted=predicted, threshold=prediction.threshold
    )


def _group_channels(cases: Sequence[Case]) -> list[list[_CaseChannel]]:
    """Group the channels of all cases by name, and then by convertible units."""
    groups_by_name: dict[str, list[list[_CaseChannel]]] = defaultdict(list)
    for case, result in ((case, case.result) for case in cases if case.result):
        for index, channel in enumerate(result.campaign.channels):
            groups = groups_by_name[normalise_name(channel)]
            for group in (group for group in groups if group[-1].case is not case):
                target = group[0].result.campaign, group[0].channel_index
                if conversions := find_unit_conversions(target, (result.campaign, index)):
                    group.append(_CaseChannel(case, result, index, conversions))
                    break
            else:
                groups.append(
                    [_CaseChannel(case, result, index, [AffineConversion(), AffineConversion()])]
                )
    return [group for groups in groups_by_name.values() for group in groups]


def _estimate_feature_accuracy(
    name: str, unit: str, pairs: list[Pair], independent_errors: bool, notes: list[str]
) -> Accuracy:
    finite_counts = {
        pair.name: np.isfinite([pair.measured, pair.predicted]).sum() for pair in pairs
    }
    complete = [pair for pair in pairs if finite_counts[pair.name] == 2]
    # Dropping a test that reached a level which the model never did would hide its worst error.
    if one_sided := [p.name for p in pairs if finite_counts[p.name] == 1 and not p.calibration]:
        note = (
            "There are no statistics, since only one side has a value in "
            f"{format_name_list(one_sided)}."
        )
        return Accuracy(name, unit, tuple(complete), independent_errors, notes=(note,))
    if undefined := [case for case, count in finite_counts.items() if count < 2]:
        notes = [*notes, f"Left out where it is undefined: {format_name_list(undefined)}."]
    return estimate_accuracy(name, unit, complete, independent_errors, notes)
