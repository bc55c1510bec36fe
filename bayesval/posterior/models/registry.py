"""The models of the runs by name. An entry in `MODELS` makes one available as ``model=``."""

from collections.abc import Mapping

from bayesval.data.aligned_data import SIDES
from bayesval.errors import InputError
from bayesval.options import Options
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.models.sampled import SampledModel
from bayesval.posterior.models.student_t import StudentTModel
from bayesval.posterior.sampled.specification import PYMC_MODELS, ModelSpecification

MODELS: dict[str, type[CurveModel]] = {
    "hierarchical": SampledModel,
    "hierarchical-t": SampledModel,
}


def get_model_class(options: Options) -> type[CurveModel]:
    """Return the class for ``options.model``. A user's function or draws need `SampledModel`."""
    return StudentTModel if options.model is None else MODELS.get(options.model.name, SampledModel)


def parse_model(model: object) -> ModelSpecification | None:
    """Validate the ``model`` argument of `validate`."""
    if model is None:
        return None
    if isinstance(model, str) and model in MODELS:
        return ModelSpecification.from_sides(dict.fromkeys(SIDES, model))
    sides = dict(model) if isinstance(model, Mapping) else dict.fromkeys(SIDES, model)
    if not sides or not set(sides) <= set(SIDES):
        raise InputError(
            f'draws or models by side need model={{"reference": ..., "simulation": ...}}, with '
            f"at least one of these keys; got the keys {list(sides)!r:.60}"
        )
    for side_model in sides.values():
        if hasattr(side_model, "free_RVs"):
            raise InputError(
                "model must be a function of (runs, time) that builds the PyMC model, and not "
                "the model itself: each side needs a separate instance"
            )
        is_name = isinstance(side_model, str) and side_model in PYMC_MODELS
        is_draws = isinstance(model, Mapping) and hasattr(side_model, "keys")
        if not (is_name or is_draws or callable(side_model)):
            raise InputError(
                f"model must be {', '.join(MODELS)}, a function that builds a PyMC model, or a "
                f"dictionary of each side's draws, not {side_model!r:.60}"
            )
    return ModelSpecification.from_sides(sides)
