"""The uncertainties that the user stated, in the forms that models and tests need."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.noise import estimate_curve_noise
from bayesval.posterior.scatter import (
    RunScatter,
    compute_conflict_ratio,
    estimate_scatter,
    pool_scatter_with_repeatability,
)

_REPEATABILITY = "repeatability"
_SIDE_INDICES = {"measurement": 0, "numerical": 1, "input": 1}


@dataclass(frozen=True, eq=False)
class StatedUncertainty:
    """The interpretation of `AlignedData.stated_uncertainties`. Arrays are shaped (time, channel).

    Attributes:
        systematic: The combined standard uncertainty of errors that average out neither over runs
            nor over time.
        is_total: Whether the reference is one curve, whose whole uncertainty is ``systematic``.
        repeatability: The signed standard deviation of one reference run; NaN in channels
            without one.
        repeatability_degrees_of_freedom: The weight of ``repeatability``. A standard deviation with
            a relative uncertainty of 25% has 8 (JCGM 100:2008, G.4.2).
        components: The signed standard uncertainties that ``systematic`` combines, by source.
    """

    systematic: np.ndarray
    is_total: bool = False
    repeatability: np.ndarray | None = None
    repeatability_degrees_of_freedom: float = 8.0
    components: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: AlignedData) -> StatedUncertainty:
        """Split ``data.stated_uncertainties`` into systematic components and the repeatability."""
        components = dict(data.stated_uncertainties)
        repeatability = components.pop(_REPEATABILITY, None)
        if repeatability is not None:
            repeatability = np.where(repeatability.any(axis=0), repeatability, np.nan)
        zeros = np.zeros(data.values[0].shape[1:])
        systematic = np.sqrt(sum((sd**2 for sd in components.values()), zeros))
        is_total = (
            components.get("measurement", zeros).any(axis=0).all()
            and repeatability is None
            and "reference" in data.unreplicated
        )
        return cls(systematic, bool(is_total), repeatability, components=components)

    @property
    def measurement(self) -> np.ndarray:
        """The standard measurement uncertainty, or zeros if none was stated."""
        return np.abs(self.components.get("measurement", np.zeros_like(self.systematic)))

    def get_components(self, side_index: int, channels: int | slice = np.s_[:]) -> list[np.ndarray]:
        """Return the components of one side that are nonzero in ``channels``."""
        return [
            self.components[source][:, channels]
            for source, index in _SIDE_INDICES.items()
            if index == side_index
            and source in self.components
            and self.components[source][:, channels].any()
        ]

    def has_reference_uncertainty(self, channels: int | slice = np.s_[:]) -> bool:
        """Return whether ``channels`` have a measurement uncertainty or a repeatability."""
        if self.repeatability is not None and np.isfinite(self.repeatability[:, channels]).any():
            return True
        return bool(self.get_components(0, channels))

    def compute_conflict(
        self, reference: np.ndarray, simulation: np.ndarray, time: np.ndarray, channel_index: int
    ) -> float:
        """Return `compute_conflict_ratio` of (run, time, channel) arrays; NaN if unstated."""
        if (repeatability := self._get_repeatability(channel_index)) is None:
            return np.nan
        scatter = estimate_scatter(reference[..., channel_index])
        difference = simulation[..., channel_index].mean(axis=0) - scatter.mean
        curves = (scatter.mean, difference) if scatter.run_count == 1 else ()
        noise = min((estimate_curve_noise(curve, time).mean() for curve in curves), default=0.0)
        return compute_conflict_ratio(
            scatter, repeatability, self.repeatability_degrees_of_freedom, noise
        )

    def select_prior(
        self, reference: np.ndarray, simulation: np.ndarray, time: np.ndarray, channel_index: int
    ) -> np.ndarray | None:
        """Return one channel's repeatability, or None if unstated or significantly too low."""
        if self.compute_conflict(reference, simulation, time, channel_index) > 1:
            return None
        return self._get_repeatability(channel_index)

    def estimate_scatters(
        self, reference: np.ndarray, simulation: np.ndarray, time: np.ndarray, channel_index: int
    ) -> list[RunScatter]:
        """Return the same as `StudentTModel.estimate_scatters`, for arrays of runs."""
        scatters = [estimate_scatter(runs[..., channel_index]) for runs in (reference, simulation)]
        if (sd := self.select_prior(reference, simulation, time, channel_index)) is not None:
            scatters[0] = pool_scatter_with_repeatability(
                scatters[0], sd, self.repeatability_degrees_of_freedom
            )
        return scatters

    def _get_repeatability(self, channel_index: int) -> np.ndarray | None:
        if self.repeatability is None or np.isnan(self.repeatability[:, channel_index]).all():
            return None
        return self.repeatability[:, channel_index]


def compute_repeatability_conflict(data: AlignedData, channel_index: int) -> float:
    """Return the ratio of observed to stated repeatability if they conflict, and otherwise NaN."""
    data = data.select_channel(channel_index).to_unpaired()
    return StatedUncertainty.from_data(data).compute_conflict(*data.values, data.time, 0)


def get_repeatability_prior(data: AlignedData, channel_index: int) -> np.ndarray | None:
    """Return `StatedUncertainty.select_prior` for one channel of ``data``."""
    data = data.select_channel(channel_index).to_unpaired()
    return StatedUncertainty.from_data(data).select_prior(*data.values, data.time, 0)


def drop_systematic_uncertainty(data: AlignedData) -> AlignedData:
    """Return ``data`` with no stated uncertainty except the repeatability."""
    stated = {
        source: sd for source, sd in data.stated_uncertainties.items() if source == _REPEATABILITY
    }
    return replace(data, stated_uncertainties=stated)
