"""The keys of a plan's answers, in the JSON output and in format version 2.

They are apart from `result_records` so that saving a result does not import the plan's modules.
"""

from bayesval.conditions.accuracy import Accuracy, Expectation
from bayesval.conditions.pairs import Pair
from bayesval.plan.cases import Case
from bayesval.plan.model_result import ModelResult
from bayesval.plan.parsing import PlanMetadata
from bayesval.storage.codec import RecordCodec, RecordSchema
from bayesval.storage.result_records import RESULT_CODEC, compute_interval

PLAN_CODEC = RecordCodec(
    [
        *RESULT_CODEC.schemas.values(),
        RecordSchema(
            PlanMetadata,
            json=("title", "intended_use", "alpha"),
            saved=("title", "intended_use", "alpha", "folder", "source", "checksum", "text"),
        ),
        RecordSchema(
            ModelResult,
            saved=(
                "model",
                "decision",
                "explanation",
                "faults",
                ("cases", lambda model_result: list(model_result.cases.values())),
                "across",
                "expectations",
            ),
        ),
        RecordSchema(
            Case,
            json=("name", "at", "calibration", "status", "error"),
            saved=(
                "name",
                "at",
                "calibration",
                "error",
                "fragile",
                ("decision", lambda case: case.verdict and case.verdict.decision),
                ("doubt", "corrected_outcome"),
            ),
        ),
        RecordSchema(
            Accuracy,
            json=(
                "unit",
                "relative",
                ("bias_factor", "bias_factor.value"),
                ("bias_factor_interval", lambda accuracy: compute_interval(accuracy.bias_factor)),
                ("bias", "bias.value"),
                ("bias_interval", lambda accuracy: compute_interval(accuracy.bias)),
                ("scatter", "scatter.value"),
                ("scatter_interval", lambda accuracy: compute_interval(accuracy.scatter)),
                "experimental_uncertainty",
                "trends",
                "pairs",
                "notes",
            ),
            saved=(
                "name",
                "unit",
                "independent_errors",
                "notes",
                "source",
                "bias_factor",
                "bias",
                "scatter",
                "trends",
                "pairs",
            ),
        ),
        RecordSchema(
            Pair,
            json=("name", "at", "measured", "predicted", "uncertainty", "calibration"),
            saved=(
                "name",
                "at",
                "measured",
                "predicted",
                "sampling",
                "stated",
                "distortion",
                "calibration",
            ),
        ),
        RecordSchema(
            Expectation,
            json=(
                "quantity",
                "at",
                "error",
                "extrapolation",
                "predicted",
                "true_value",
                "threshold",
                "probability",
            ),
            saved=(
                "quantity",
                "at",
                "extrapolation",
                "predicted",
                "threshold",
                "probability",
                "error",
                "true_value",
            ),
        ),
    ]
)
