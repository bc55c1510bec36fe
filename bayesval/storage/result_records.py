"""The keys of a result's answers, in the JSON output and in format version 2.

A released key never changes. If an attribute is renamed, write ``("key", "new_attribute")``.

To add an answer, give its class a schema, and list it in ``_ANSWERS``. It then appears in the JSON
output, is saved as an attribute of the file's root, and is loaded.
"""

from bayesval.data.aligned_data import IntersampleResiduals
from bayesval.inference.curve_equivalence import Stretch
from bayesval.inference.diagnosis import Cause
from bayesval.inference.difference import DifferenceTestResult
from bayesval.inference.estimate import Estimate
from bayesval.inference.jackknife import Jackknife
from bayesval.inference.outcome import Outcome
from bayesval.inference.permutation import PerfectSimulation
from bayesval.inference.pointwise import Failure
from bayesval.storage.codec import DRAWS_KEY, Record, RecordCodec, RecordSchema
from bayesval.validation.analysis import Analysis, RunTiming, SavedResults
from bayesval.validation.diagnosis import Diagnosis, OddRun
from bayesval.validation.verdict import Verdict

_CAUSE = ("kind", "size", "interval", "share", "between", "direction", "clear")
_OUTLIER_RUN = ("side", "name", "distance", "decisive", "sentence")
_OUTCOME = ("requirement", "decision", "reason", "leans", "limited_by", "runs_needed", "runs_each")
_FAILURE = ("channel", "start", "end", "direction", "difference")
_VERDICT_CURVES = ("difference", "margin", "low", "high", "tolerance", "measurement_uncertainty")


def compute_interval(estimate: Estimate) -> tuple[float, float] | None:
    """Return the 90% interval, or None if ``estimate`` has no draws."""
    return estimate.interval() if estimate.has_interval else None


def _derive_outcome_kind(record: Record) -> Record:
    """Format 2 has no ``kind``, but the requirement's first word determines it."""
    first_word = record["requirement"].partition(" ")[0]
    return {"kind": "tolerance" if first_word == "within" else first_word}


# The result record: the answers of an `Analysis` that need no layout of their own. Each attribute
# is also a field of `SavedResults`.
_ANSWERS = (("test", "difference_test"),)

RESULT_CODEC = RecordCodec(
    [
        RecordSchema(Analysis, json=_ANSWERS, saved=_ANSWERS),
        RecordSchema(SavedResults, saved=_ANSWERS),
        RecordSchema(
            DifferenceTestResult,
            json=(
                "p_value",
                "smallest_p_value",
                ("differs_in", lambda test: test.aspect if test.p_value <= 0.05 else None),
            ),
            saved=("p_value", "smallest_p_value", "aspect", "channel"),
        ),
        RecordSchema(
            Estimate,
            json=("value", ("interval", compute_interval), "unit", "parts", "grade"),
            saved=(
                "name",
                "value",
                "unit",
                ("low", lambda estimate: estimate.ends[0]),
                ("high", lambda estimate: estimate.ends[1]),
                (DRAWS_KEY, "draws"),
            ),
            optional=("parts", "grade"),
        ),
        RecordSchema(
            Diagnosis,
            json=("sentences", "causes", "odd_runs"),
            saved=("causes", "sentences", "odd_runs"),
        ),
        RecordSchema(Cause, json=_CAUSE, saved=_CAUSE),
        RecordSchema(OddRun, json=_OUTLIER_RUN, saved=_OUTLIER_RUN, saved_as_list=True),
        RecordSchema(RunTiming, json=("shifts",), saved=("shifts", ("slack", "half_width"))),
        RecordSchema(
            Verdict,
            json=(
                "explanation",
                "alpha",
                "requirements",
                "leans",
                "limited_by",
                "next_step",
                "without",
                "smallest_tolerances",
                "reservations",
                "failures",
            ),
            saved=(
                *_VERDICT_CURVES,
                "decision",
                "alpha",
                ("smallest_tolerance", lambda verdict: list(verdict.smallest_tolerances.values())),
                "explanation",
                "channels",
                "reservations",
                "without",
                "question",
                "requirements",
                "failures",
                "proof",
            ),
            dims=dict.fromkeys(_VERDICT_CURVES, "time channel")
            | {"decision": "", "alpha": "", "smallest_tolerance": "channel"},
        ),
        RecordSchema(Outcome, json=_OUTCOME, saved=_OUTCOME, derive_arguments=_derive_outcome_kind),
        RecordSchema(Failure, json=_FAILURE, saved=_FAILURE),
        RecordSchema(
            Stretch, saved=("channel", "start", "end", "side", "difference", "margin", "limit")
        ),
        RecordSchema(
            PerfectSimulation,
            json=("mean", ("interval", PerfectSimulation.interval), "p_value"),
            saved=("scores", "p_value", "smallest_p_value", "exhaustive"),
            dims={"scores": "split"},
        ),
        RecordSchema(
            Jackknife,
            saved=("influence", "weights", ("clipped", "is_clipped")),
            dims={"influence": "source segment channel part", "weights": "chain draw source"},
            derive_arguments=lambda record: {"is_clipped": record.get("clipped", True)},
        ),
        RecordSchema(
            IntersampleResiduals,
            saved=("time", "departure", "excursion"),
            dims={"time": "time", "departure": "time channel", "excursion": "time channel"},
        ),
    ]
)
