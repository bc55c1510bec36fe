"""Read a reference and any number of simulations, and align each pair on one time grid."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from bayesval.data import preparation
from bayesval.data.aligned_data import AlignedData, Ensemble
from bayesval.data.alignment.assembly import assemble_aligned_data, require_value_count_in_limit
from bayesval.data.alignment.channel_matching import match_channels
from bayesval.data.alignment.duplicates import drop_duplicate_runs
from bayesval.data.alignment.scales import (
    RunsBySide,
    align_time_origins,
    convert_to_common_units,
    resolve_common_abscissa,
)
from bayesval.data.notes import Notes
from bayesval.data.specimens import pair_specimens
from bayesval.data.spikes import has_spike_candidates, reject_spikes
from bayesval.data.uncertainties import with_stated_uncertainties
from bayesval.errors import InputError
from bayesval.io.arrays import as_value_array, make_channel_names, make_run_names
from bayesval.io.objects import is_unlabelled_array
from bayesval.io.reading import read_side
from bayesval.io.run_source import RunSource
from bayesval.io.side_checks import (
    describe_ambiguous_layout,
    reject_shared_files,
    require_options_applied,
)
from bayesval.io.tables.options import ReadOptions, as_span
from bayesval.io.uncertainty_columns import (
    extract_uncertainty_traces,
    get_uncertainty_column_names,
    resolve_uncertainty_columns,
)
from bayesval.messages import Option
from bayesval.options import Options
from bayesval.size_limits import MAX_MAGNITUDE, MIN_TIMES


def read_aligned_data(
    reference: RunSource, simulations: Mapping[str, RunSource], options: Options
) -> list[AlignedData]:
    """Align each simulation with ``reference``, independently of the other simulations.

    The keys of ``simulations`` are the labels that error messages and notes use.
    """
    if not isinstance(simulations, Mapping) or not simulations:
        raise InputError("simulations must map at least one label to its runs")
    span = as_span(options.span)
    read_options = ReadOptions.from_options(options, options.reference_units)
    labels, sources = ["reference", *map(str, simulations)], [reference, *simulations.values()]
    if all(map(is_unlabelled_array, sources)):
        if read_options.time is not None:
            raise InputError(
                f"time is {read_options.time!r}, but arrays have no columns; pass an array of times"
            )
        arrays = [
            as_value_array(source, label, read_options.times)
            for source, label in zip(sources, labels, strict=True)
        ]
        require_value_count_in_limit(sum(array.size for array in arrays))
        if aligned := _try_wrap_arrays(arrays, labels, options, read_options):
            return aligned
        sources = list(arrays)
    return _read_and_align(sources, labels, span, options, read_options)


def _read_and_align(
    sources: Sequence[RunSource],
    labels: list[str],
    span: tuple[float, float],
    options: Options,
    read_options: ReadOptions,
) -> list[AlignedData]:
    """The general path. The first element of ``sources`` and ``labels`` is the reference's."""
    notes = [Notes() for _ in labels]
    uncertainty_columns = get_uncertainty_column_names(options.measurement_uncertainty)
    reference_options = read_options.for_side("reference")
    if read_options.value:
        selection = (*read_options.value, *uncertainty_columns)
        reference_options = replace(reference_options, value=selection)
    reference_runs, uncertainty_traces = extract_uncertainty_traces(
        read_side(sources[0], labels[0], reference_options, notes[0], is_reference=True),
        uncertainty_columns,
    )
    read_options = replace(read_options, units=options.simulation_units or {})
    sides = [reference_runs] + [
        read_side(
            source, label, read_options.for_side("simulation"), side_notes, is_reference=False
        )
        for source, label, side_notes in zip(sources[1:], labels[1:], notes[1:], strict=True)
    ]
    if ambiguity := describe_ambiguous_layout(sides, sources, read_options):
        raise InputError(ambiguity)
    channels, sides = match_channels(sides, read_options.value, notes)
    require_options_applied([run for side in sides for run in side], read_options)
    normalised_indices = preparation.find_channels_to_normalise(options.normalise, channels)
    if uncertainty_columns and (normalised_indices or options.along == "arc"):
        raise InputError(
            t"a column of uncertainties cannot be combined with {Option('normalise')} or "
            t"{Option('along', 'arc')}; set {Option('measurement_uncertainty')} to an amount"
        )

    reference_runs = sides[0]
    datasets: list[AlignedData] = []
    uncertainties = []
    for runs, label, simulation_notes in zip(sides[1:], labels[1:], notes[1:], strict=True):
        reject_shared_files(reference_runs, runs, label)
        reference_notes = deepcopy(notes[0])
        pair_notes, side_pair = [reference_notes, simulation_notes], [reference_runs, runs]
        if options.along:
            side_pair = preparation.rescale_time_to_percent(side_pair)
        side_pair = resolve_common_abscissa(
            side_pair, read_options.time is not None, reference_notes
        )
        side_pair = align_time_origins(side_pair, options.origin, reference_notes)
        side_pair = convert_to_common_units(side_pair, channels, pair_notes, normalised_indices)
        if not datasets:  # only the reference: a spike in a simulation counts as model error
            reject_spikes(side_pair[0], reference_runs, span)
        uncertainties.append(
            resolve_uncertainty_columns(
                options.measurement_uncertainty, uncertainty_traces, reference_runs, side_pair[0]
            )
        )
        side_pair = _preprocess_runs(
            side_pair, channels, normalised_indices, options, reference_notes
        )
        data = assemble_aligned_data(side_pair, label, channels, span, options, pair_notes)
        # Share the reference array between simulations where it is equal, to save memory.
        if datasets and np.array_equal(data.reference.values, datasets[0].reference.values):
            shared_reference = replace(data.reference, values=datasets[0].reference.values)
            data = replace(data, reference=shared_reference)
        datasets.append(data)
        require_value_count_in_limit(sum(dataset.simulation.values.size for dataset in datasets))
    return _attach_pairing_and_uncertainty(datasets, labels[1:], options, uncertainties)


def _is_enabled(option_value: object) -> bool:
    return option_value is not None and option_value is not False


def _preprocess_runs(
    sides: RunsBySide,
    channels: tuple[str, ...],
    normalised_indices: list[int],
    options: Options,
    notes: Notes,
) -> RunsBySide:
    """Apply ``unwrap``, ``baseline``, ``normalise`` and ``along``, in that order."""
    if options.unwrap:
        sides = preparation.unwrap_angles(sides, channels, notes)
    if _is_enabled(baseline := options.baseline):
        uses_first_value = baseline is True or (isinstance(baseline, list | tuple) and not baseline)
        window = None if uses_first_value else as_span(baseline, "baseline")
        sides = preparation.subtract_baseline(sides, window, notes)
    sides = preparation.normalise_by_first_value(sides, normalised_indices, channels, notes)
    if options.along == "arc":
        notes.add("Put each run on 0 to 100% of the length of the path that its channels trace.")
        return preparation.resample_by_arc_length(sides)
    if options.along:
        notes.add("Put each run on 0 to 100% of its own duration.")
    return sides


def _attach_pairing_and_uncertainty(
    datasets: list[AlignedData],
    labels: list[str],
    options: Options,
    measurement_uncertainties: Sequence[object],
) -> list[AlignedData]:
    # If another simulation has one run per test, a single run represents every specimen.
    all_single_run = all(len(data.simulation.values) == 1 for data in datasets)
    completed = []
    for data, label, uncertainty in zip(datasets, labels, measurement_uncertainties, strict=True):
        if options.paired and (all_single_run or len(data.simulation.values) > 1):
            data = pair_specimens(data, options.paired, label)
        option_values = vars(options) | {"measurement_uncertainty": uncertainty}
        completed.append(with_stated_uncertainties(data, option_values, options.coverage_factor))
    return completed


def _needs_general_path(options: Options, read_options: ReadOptions) -> bool:
    """Return whether any option selects, relabels or preprocesses the values."""
    return bool(
        options.span is not None
        or read_options.value
        or read_options.missing
        or read_options.units
        or options.simulation_units
        or options.origin
        or options.average
        or options.along
        or options.time_step
        or _is_enabled(options.baseline)
        or _is_enabled(options.normalise)
        or get_uncertainty_column_names(options.measurement_uncertainty)
    )


def _try_wrap_arrays(
    arrays: list[np.ndarray], labels: list[str], options: Options, read_options: ReadOptions
) -> list[AlignedData] | None:
    """The fast path, for finite arrays on one grid. Return None if they need preprocessing."""
    _, time_count, channel_count = arrays[0].shape
    time = np.arange(float(time_count)) if read_options.times is None else read_options.times
    is_valid_grid = time.size == time_count >= MIN_TIMES and (time[1:] > time[:-1]).all()
    if not is_valid_grid or _needs_general_path(options, read_options):
        return None
    for array in arrays:
        is_finite = float(array.min()) >= -MAX_MAGNITUDE and float(array.max()) <= MAX_MAGNITUDE
        if not is_finite or array.shape[1:] != (time_count, channel_count):
            return None
    notes = [Notes() for _ in labels]
    ensembles: list[Ensemble] = []
    for array, label, side_notes in zip(arrays, labels, notes, strict=True):
        values, blanks = np.array(array, float, order="C"), ("",) * len(array)
        ensemble = Ensemble(values, make_run_names(len(array)), sources=blanks, checksums=blanks)
        if not (options.paired and ensembles):  # a paired simulation keeps one run per test
            ensemble = drop_duplicate_runs(ensemble, label, side_notes)
        ensembles.append(ensemble)
    if has_spike_candidates(ensembles[0].values):
        return None
    read_options.require_applied()
    datasets = [
        AlignedData(
            reference=ensembles[0],
            simulation=ensemble,
            time=time,
            time_name="time",
            time_unit=read_options.times_unit,
            channels=make_channel_names(channel_count),
            units=("",) * channel_count,
            notes=notes[0].format_sentences() + simulation_notes.format_sentences(),
        )
        for ensemble, simulation_notes in zip(ensembles[1:], notes[1:], strict=True)
    ]
    uncertainties = [options.measurement_uncertainty] * len(datasets)
    return _attach_pairing_and_uncertainty(datasets, labels[1:], options, uncertainties)
