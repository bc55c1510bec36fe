"""The schema of a plan: one dataclass for each kind of table.

A nested table is annotated as a mapping and parsed separately, so that an error can name it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta

from bayesval.arguments import require_keys
from bayesval.conditions.accuracy import Accuracy
from bayesval.conditions.columns import READ_OPTION_NAMES
from bayesval.conditions.scalar_pairs import across
from bayesval.errors import InputError
from bayesval.options import AmountInput, Name, Options, PositiveNumber
from bayesval.schema import SupportsArray, require_field_types
from bayesval.validation.requirements import Requirement

# Each description completes the error message "KEY must be ...".
type Subtable = Annotated[Mapping[Any, Any], Meta(description="a table of keys and values")]
type Subtables = Subtable | Annotated[Sequence[Any], Meta(description="a list of tables")]
type Text = Annotated[str, Meta(description="a string in quotes")]
type ModelNames = Annotated[
    Sequence[str], Meta(description='a list of names, like ["fine", "coarse"]')
]
type Conditions = Annotated[
    Mapping[Any, Any], Meta(description="a table of conditions, like {power = 10}")
]
type Column = Annotated[str, Meta(description="a column name")] | SupportsArray | Sequence[object]


@dataclass(frozen=True, eq=False)
class _Schema:
    """A table whose keys are its fields, plus the `Options` fields in ``option_keys``.

    Attributes
    ----------
    options
        The values of ``option_keys`` that the table sets.
    """

    option_keys: ClassVar[Sequence[str]] = ()
    options: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @classmethod
    def list_keys(cls) -> list[str]:
        return [*(key.name for key in fields(cls) if not key.kw_only), *cls.option_keys]

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Build an instance from ``table``, after checking its keys and its values' types."""
        required = [
            key.name for key in fields(cls) if key.default is key.default_factory is MISSING
        ]
        require_keys(table, cls.list_keys(), required)
        values = dict(table)
        options = {key: values.pop(key) for key in table if key in cls.option_keys}
        require_field_types(cls, values)
        require_field_types(Options, options)
        return cls(**values, options=options)


@dataclass(frozen=True, eq=False)
class PlanTable(_Schema):
    """The top level of a plan."""

    title: Text = ""
    intended_use: Text = ""
    models: ModelNames = ()
    independent_errors: bool = False
    accept: Subtable = field(default_factory=dict)
    defaults: Subtable = field(default_factory=dict)
    case: Subtables = ()
    features: Annotated[
        Mapping[Any, object],
        Meta(description='a table, like late = {of = "mean", span = [60, 120]}'),
    ] = field(default_factory=dict)
    predict: Subtables = ()
    pairs: Subtables = ()


@dataclass(frozen=True, eq=False)
class CaseAcceptTable(_Schema):
    """The ``accept`` table of a case: the arguments of `Result.verdict`, except ``alpha``."""

    tolerance: AmountInput | Requirement | None = None
    time_tolerance: float | SupportsArray | None = None
    limits: (
        Annotated[Mapping[Any, object], Meta(description="a table, like {rms_error = 2}")] | None
    ) = None
    measurement_uncertainty: AmountInput | None = None
    coverage_factor: PositiveNumber = 1.0
    requirement: Subtables | Requirement = ()


@dataclass(frozen=True, eq=False)
class AcceptTable(CaseAcceptTable):
    """The top-level ``accept`` table. Its ``alpha`` is the level over all cases."""

    alpha: Annotated[float, Meta(gt=0, lt=0.5, description="a number between 0 and 0.5")] = 0.05


@dataclass(frozen=True, eq=False)
class CaseTable(_Schema):
    """A ``case`` table, or the ``defaults`` table. The readers check the type of the runs."""

    option_keys = tuple(option.name for option in fields(Options) if option.name != "progressbar")

    name: Text = ""
    at: Conditions = field(default_factory=dict)
    reference: object = None
    simulation: object = None
    calibration: bool | ModelNames = False
    accept: Subtable = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """As `_Schema.from_table`, but name the correct table for a misplaced key."""
        for key in table if isinstance(table, Mapping) else ():
            if key in AcceptTable.list_keys() and key not in cls.option_keys:
                raise InputError(f"{key} belongs under [accept]; for one case, write accept.{key}")
            if key in ("title", "intended_use", "models", "independent_errors"):
                raise InputError(f"{key} belongs at the top of the plan, above its first [table]")
        return super().from_table(table)


@dataclass(frozen=True, eq=False)
class PairsTable(_Schema):
    """A ``pairs`` table: the arguments of `bayesval.across`."""

    option_keys = READ_OPTION_NAMES

    measured: Column
    predicted: Column
    table: object = None
    at: Conditions | Name | Sequence[str] | None = None
    measurement_uncertainty: AmountInput | None = None
    coverage_factor: PositiveNumber = 1.0
    calibration: Name | Sequence[bool | float | str | None] | None = None
    name: Text | None = None

    def estimate_accuracy(self, *, independent_errors: bool) -> Accuracy:
        arguments = {key: value for key, value in vars(self).items() if key != "options"}
        return across(**arguments, **self.options, independent_errors=independent_errors)


@dataclass(frozen=True, eq=False)
class PredictTable(_Schema):
    """A ``predict`` table: a quantity, and the arguments of `Accuracy.expect`."""

    at: Conditions = field(default_factory=dict)
    channel: Name | None = None
    feature: Name | None = None
    predicted: (
        float | Annotated[Mapping[str, float], Meta(description="a number for each model")] | None
    ) = None
    threshold: float | None = None
