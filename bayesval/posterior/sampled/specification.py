"""The parsed ``model`` argument."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.errors import InputError
from bayesval.posterior.uncertainty import get_repeatability_prior

if TYPE_CHECKING:
    import pymc as pm

PYMC_MODELS = {"hierarchical": False, "hierarchical-t": True}  # whether run effects are Student-t


@dataclass(frozen=True)
class ModelSpecification:
    """The model of each side.

    Attributes:
        name: The label in summaries and saved files.
        sides: By side, a model's name, a function that builds a PyMC model, or the user's draws.
            The options of an analysis omit sides with draws, and a saved file keeps only names.
    """

    name: str
    sides: Mapping[str, Any] = field(repr=False)

    @classmethod
    def from_sides(cls, sides: Mapping[str, object]) -> ModelSpecification:
        """Return the specification, named after the distinct models in ``sides``."""
        return cls(" and ".join(dict.fromkeys(map(_format_name, sides.values()))), sides)

    def has_draws(self, side: str) -> bool:
        """Return whether the user passed draws for ``side``."""
        return hasattr(self.sides.get(side), "keys")

    def drop_draws(self) -> ModelSpecification:
        """Return the specification without the sides that hold draws."""
        return replace(self, sides={s: m for s, m in self.sides.items() if not self.has_draws(s)})

    def build_pymc_model(self, data: AlignedData, side: str, channel_index: int) -> "pm.Model":
        """Return the PyMC model of one side and channel."""
        if side not in self.sides:
            raise InputError(
                f"this needs the {side}'s PyMC model, which saved files and external draws do not "
                "contain; call validate with the function that builds it"
            )
        model, runs = self.sides[side], data.values[SIDES.index(side)][..., channel_index]
        if callable(model):
            return model(runs.copy(), data.time.copy())  # the function may modify its arguments
        from bayesval.posterior.hierarchical.model import hierarchical_model

        prior = get_repeatability_prior(data, channel_index) if side == SIDES[0] else None
        return hierarchical_model(runs, data.time, repeatability=prior, student=PYMC_MODELS[model])


def _format_name(model: object) -> str:
    if isinstance(model, str):
        return model
    if not callable(model):
        return "draws passed in"
    return getattr(getattr(model, "func", model), "__name__", type(model).__name__) + "()"
