"""Reference and simulation runs on one time grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np

from bayesval.data.names import find_name_indices
from bayesval.data.spread import has_spread
from bayesval.errors import InputError
from bayesval.text import append_unit, format_list

SIDES = ("reference", "simulation")


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """The runs of one side.

    Attributes
    ----------
    values
        Finite float64 values, shaped (run, time, channel). They share no memory with the input.
    names
        A unique label for each run.
    sources
        The file path of each run, or "" for in-memory input.
    checksums
        The SHA-256 of each run's file, or "" for in-memory input.
    knots
        For each channel, the times from which its sparsest run was interpolated. Empty if no run
        was interpolated.
    """

    values: np.ndarray
    names: tuple[str, ...]
    sources: tuple[str, ...]
    checksums: tuple[str, ...]
    knots: tuple[np.ndarray, ...] = ()

    def select_runs(self, indices: Sequence[int]) -> Self:
        """Return the runs at ``indices``, in that order."""
        return replace(
            self,
            values=self.values.take(indices, axis=0),
            names=tuple(self.names[index] for index in indices),
            sources=tuple(self.sources[index] for index in indices),
            checksums=tuple(self.checksums[index] for index in indices),
        )


class IntersampleResiduals(NamedTuple):
    """The simulation mean at the simulation's times that lie between reference samples.

    Attributes
    ----------
    time
        The intersample times.
    departure
        The mean minus its linear interpolation from the reference's times: (time, channel).
    excursion
        The part of ``departure`` that the curvature of the reference does not explain.
    """

    time: np.ndarray
    departure: np.ndarray
    excursion: np.ndarray

    def __repr__(self) -> str:
        return f"<IntersampleResiduals at {len(self.time)} times>"


@dataclass(frozen=True, eq=False, repr=False)
class AlignedData:
    """Reference and simulation runs at the same times, in the reference's units.

    Attributes
    ----------
    time
        Strictly increasing float64 values of the abscissa.
    time_name
        The name of the abscissa.
    time_unit
        The unit of the abscissa, or "" if unknown.
    channels
        A unique name for each output.
    units
        The unit of each channel, or "" if unknown.
    notes
        Sentences on what was read, converted, resampled or excluded.
    omissions
        A sentence for each time interval of the reference that was not compared.
    intersample_residuals
        The residuals of a simulation that has samples between the values of ``time``.
    paired
        Whether run k of each side belongs to specimen k.
    stated_uncertainties
        User-specified standard uncertainties, shaped (time, channel), by source: "measurement",
        "numerical", "input" and "repeatability". A relative uncertainty has the sign of the value.
    """

    reference: Ensemble
    simulation: Ensemble
    time: np.ndarray
    time_name: str
    time_unit: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    notes: tuple[str, ...]
    omissions: tuple[str, ...] = ()
    intersample_residuals: IntersampleResiduals | None = None
    paired: bool = False
    stated_uncertainties: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        reference, simulation = (runs.shape for runs in self.values)
        return f"<AlignedData (run, time, channel): reference {reference}, simulation {simulation}>"

    @property
    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """The runs of each side: (run, time, channel)."""
        return self.reference.values, self.simulation.values

    @property
    def unreplicated(self) -> list[str]:
        """The sides that have no run-to-run variation."""
        return [
            side
            for side, runs in zip(SIDES, self.values, strict=True)
            if not has_spread(runs).any()
        ]

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each input file, and of each side's aligned values."""
        digests: dict[str, str] = {}
        for side, ensemble in zip(SIDES, (self.reference, self.simulation), strict=True):
            files = zip(ensemble.sources, ensemble.checksums, strict=True)
            digests |= {path: digest for path, digest in files if digest}
            values = np.ascontiguousarray(ensemble.values, "<f8")
            digests[f"{side} values"] = sha256(values.data).hexdigest()
        return digests

    def get_channel_index(self, channel: object) -> int:
        """Return the index of the name ``channel``, which may be None if there is one channel."""
        if channel is None and len(self.channels) == 1:
            return 0
        if not isinstance(channel, str) or channel not in self.channels:
            raise InputError(
                f"channel must be one of {format_list(list(self.channels))}, not {channel!r}"
            )
        return self.channels.index(channel)

    def order_by_channel[T](self, name: str, option: Mapping[str, T]) -> list[T]:
        """Return one value per channel from ``option``, which is keyed by name or pattern."""
        matches = [find_name_indices(str(pattern), self.channels) for pattern in option]
        if not all(matches) or sorted(chain(*matches)) != list(range(len(self.channels))):
            raise InputError(
                f"{name} must specify a value once for each channel. Its keys are "
                f"{format_list(list(map(str, option)))}, but the channels are "
                f"{format_list(list(self.channels), most=20)}"
            )
        values = {
            index: value
            for indices, value in zip(matches, option.values(), strict=True)
            for index in indices
        }
        return [values[index] for index in sorted(values)]

    def to_unpaired(self) -> Self:
        """Convert pairs to reference runs against one exact simulation, preserving differences."""
        if not self.paired:
            return self
        measured, simulated = self.values
        mean = simulated.mean(axis=0, keepdims=True)
        return replace(
            self,
            reference=replace(self.reference, values=measured - simulated + mean),
            simulation=Ensemble(mean, ("mean",), ("",), ("",), self.simulation.knots),
            paired=False,
        )

    def select_times(self, times: slice) -> Self:
        """Return the data at the time indices ``times``."""
        time, residuals = self.time[times], self.intersample_residuals
        if residuals is not None:
            mask = (residuals.time > time[0]) & (residuals.time < time[-1])
            residuals = (
                IntersampleResiduals(*(array[mask] for array in residuals)) if mask.any() else None
            )
        return replace(
            self,
            reference=replace(self.reference, values=self.reference.values[:, times]),
            simulation=replace(self.simulation, values=self.simulation.values[:, times]),
            time=time,
            intersample_residuals=residuals,
            stated_uncertainties={
                source: sd[times] for source, sd in self.stated_uncertainties.items()
            },
        )

    def select_channel(self, channel: int) -> Self:
        """Return the data of one channel, so that its cost is independent of the channel count."""
        column, residuals = slice(channel, channel + 1), self.intersample_residuals
        reference, simulation = (
            replace(ensemble, values=ensemble.values[..., column], knots=ensemble.knots[column])
            for ensemble in (self.reference, self.simulation)
        )
        if residuals is not None:
            residuals = IntersampleResiduals(
                residuals.time, residuals.departure[:, column], residuals.excursion[:, column]
            )
        return replace(
            self,
            reference=reference,
            simulation=simulation,
            channels=self.channels[column],
            units=self.units[column],
            intersample_residuals=residuals,
            stated_uncertainties={
                source: sd[:, column] for source, sd in self.stated_uncertainties.items()
            },
        )

    def drop_run(self, side: str, name: str) -> Self:
        """Return the data without the run ``name`` of ``side`` and, if paired, its counterpart."""
        names = getattr(self, side).names
        indices = [index for index, run_name in enumerate(names) if run_name != name]
        ensembles = {
            field_name: getattr(self, field_name).select_runs(indices)
            for field_name in (SIDES if self.paired else [side])
        }
        return replace(self, **ensembles)

    def format_span(self, start: float, end: float) -> str:
        """Format an interval of the abscissa, with enough digits to distinguish grid points."""
        digits = 3 + int(np.log10(np.abs(self.time).max() * len(self.time) / np.ptp(self.time)))
        first, last = f"{start:.{digits}g}", f"{end:.{digits}g}"
        return append_unit(
            f"at {first}" if first == last else f"from {first} to {last}", self.time_unit
        )

    def upsample_curve(
        self, curve: np.ndarray, channel: int, added: Literal["departure", "excursion"]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``time`` merged with the intersample times, and ``curve`` at all of them.

        Intersample values are linearly interpolated, plus the field ``added`` of the residuals.
        """
        if (residuals := self.intersample_residuals) is None:
            return self.time, curve
        values = np.interp(residuals.time, self.time, curve) + getattr(residuals, added)[:, channel]
        indices = np.searchsorted(self.time, residuals.time)
        return np.insert(self.time, indices, residuals.time), np.insert(curve, indices, values)
