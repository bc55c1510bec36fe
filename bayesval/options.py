"""Every option of a validation, declared once with its type, default and description.

Python signatures and docstrings, the command line, a plan's cases and saved files all derive from
these fields. The module imports nothing heavy, so that ``--help`` is instant.
"""

import secrets
import sys
from argparse import BooleanOptionalAction
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from msgspec import Meta

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.schema import (
    SupportsArray,
    require_field_types,
    require_keywords,
)
from bayesval.text import to_builtins

if TYPE_CHECKING:
    import numpy as np

    from bayesval.credibility.gp.kernels import Kernel
    from bayesval.credibility.gp.priors import Priors
    from bayesval.posterior.sampled.specification import ModelSpecification

# Each description completes the error message "OPTION must be ...".
_SPAN = Meta(description="two numbers, start and end")
_BY_SIDE = Meta(description="a dict of those for reference or simulation")
type Name = Annotated[str, Meta(description="a name")]
type Count = Annotated[int, Meta(ge=1, description="an integer of at least 1")]
type Probability = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1")]
type PositiveNumber = Annotated[
    float, Meta(gt=0, le=sys.float_info.max, description="a number above 0")
]
type Numbers = Annotated[Sequence[float], Meta(description="a list of numbers")]
type Span = Annotated[Sequence[float | None], _SPAN]
type StringBySide = Annotated[Mapping[str, str | None], _BY_SIDE]
type IntegerBySide = Annotated[Mapping[str, int | None], _BY_SIDE]
type NumberBySide = Annotated[Mapping[str, float | None], _BY_SIDE]
type NumberByChannel = Annotated[Mapping[str, float], Meta(description="numbers by channel name")]
type Units = Annotated[Mapping[str, str], Meta(description="given like {'Time': 'ms'}")]
type ChannelGroups = Annotated[Mapping[Any, object], Meta(description="given like {'T': 'TC_*'}")]
type AmountInput = (
    Annotated[float, Meta(description="an amount: a number")]
    | Annotated[str, Meta(description='a string such as "2%"')]
    | SupportsArray
    | Sequence[object]
    | Annotated[Mapping[Any, object], Meta(description="those by channel name")]
)

# The section titles of --help.
_SELECTION_GROUP = "what to compare"
_READING_GROUP = "how to read files (an error message says when one is needed)"
_LAYOUT_GROUP = "layout of an unusual file (for one side only, write reference=X or simulation=X)"
_PREPARATION_GROUP = "how to prepare the curves"
_UNCERTAINTY_GROUP = "known uncertainties (each a number or a percentage, like a tolerance)"
_CREDIBILITY_GROUP = "the paper's score (Yang et al. 2026)"
_SAMPLING_GROUP = "random draws and MCMC"

LIST_FLAG: dict[str, Any] = {"nargs": "+", "action": "extend"}
_AMOUNT_FLAG: dict[str, Any] = {"amount": True, "metavar": "[CHANNEL=]U", **LIST_FLAG}


def _declare_option(
    default: object,
    group: str | None,
    description: str,
    *,
    doc_type: str = "",
    details: str = "",
    input_type: object = None,
    **flag: object,
) -> Any:
    """Declare an option. If ``group`` is None, it has no command-line flag.

    ``description`` goes into ``--help`` and docstrings, and ``details`` only into docstrings.
    ``doc_type`` replaces the annotation in docstrings. ``input_type`` replaces it in the type
    check, for a field that holds a parsed object once the options are resolved.

    ``flag`` holds keywords for argparse, and four more: ``name`` renames the flag, ``pairs`` is the
    value type of a flag that takes NAME=VALUE, ``amount`` marks one value or one for each channel,
    and ``sided`` is the value type of a flag that may be set for each side.
    """
    metadata = {"group": group, "flag": flag, "description": description}
    metadata |= {"doc_type": doc_type, "details": details}
    overrides = {"input_type": input_type} if input_type else {}
    return field(default=default, metadata=metadata | overrides)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableOptions:
    """How the tables of one side are read."""

    time: str | Sequence[object] | SupportsArray | None = _declare_option(
        None,
        _SELECTION_GROUP,
        "The column of times, or of whatever the curves are plotted against. By default, the "
        "column named like time, or else the first.",
        doc_type="str or array",
        details="For arrays, pass the times themselves; the default is 0, 1, 2 and so on.",
        metavar="COLUMN",
    )
    value: str | int | Iterable[object] | None = _declare_option(
        None,
        _SELECTION_GROUP,
        "The outputs (channels) to compare, by name or by a pattern such as TC_*. By default, "
        "all. A=B compares the reference's A with the simulation's B.",
        doc_type="str or list of str",
        metavar="COLUMN",
        **LIST_FLAG,
    )
    layout: Literal["runs", "channels"] | None = _declare_option(
        None,
        _READING_GROUP,
        "Whether the columns of one table are repeated runs or different channels.",
    )
    run_column: Name | None = _declare_option(
        None,
        _READING_GROUP,
        "The column that says which run each row belongs to.",
        metavar="COLUMN",
    )
    sheet: Name | None = _declare_option(
        None,
        _READING_GROUP,
        "The workbook's sheet. A pattern picks several, each as one run.",
        metavar="NAME",
    )
    decimal: Literal[".", ","] | None = _declare_option(
        None, _READING_GROUP, "The decimal mark: a point or a comma.", metavar="MARK"
    )
    missing: float | str | Iterable[object] | None = _declare_option(
        None,
        _READING_GROUP,
        "Values that mark a lost sample, such as -9999. Include the word none to accept other "
        "extreme values as real.",
        doc_type="float, str or list",
        metavar="CODE",
        **LIST_FLAG,
    )
    date_order: Literal["dmy", "mdy"] | StringBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "Whether 01/02/2024 has the day first (dmy) or the month (mdy).",
        doc_type="str or dict",
        details="This option and those down to ``time_start`` apply to both sides. For one side "
        'only, pass a dict such as ``{"reference": "dmy"}``.',
        sided=str,
        metavar="dmy|mdy",
    )
    encoding: Name | StringBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The encoding of text files, such as cp1250.",
        doc_type="str or dict",
        sided=str,
        metavar="NAME",
    )
    separator: str | StringBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "What separates the cells: a character, or the word tab or space.",
        doc_type="str or dict",
        sided=str,
        metavar="MARK",
    )
    names_line: int | IntegerBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The line that holds the column names, counting from 1; 0 if there is none.",
        doc_type="int or dict",
        sided=int,
        metavar="N",
    )
    units_line: int | IntegerBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The line that holds the units.",
        doc_type="int or dict",
        sided=int,
        metavar="N",
    )
    data_line: int | IntegerBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The first line of numbers.",
        doc_type="int or dict",
        sided=int,
        metavar="N",
    )
    last_line: int | IntegerBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The last line of numbers.",
        doc_type="int or dict",
        sided=int,
        metavar="N",
    )
    time_step: float | NumberBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The seconds between rows, for a table without times.",
        doc_type="float or dict",
        sided=float,
        metavar="SECONDS",
    )
    time_start: float | NumberBySide | None = _declare_option(
        None,
        _LAYOUT_GROUP,
        "The time of that table's first row; 0 by default.",
        doc_type="float or dict",
        sided=float,
        metavar="SECONDS",
    )
    sort: bool = _declare_option(
        False,
        _PREPARATION_GROUP,
        "Sort the rows by time, and average rows that have the same time.",
        action=BooleanOptionalAction,
    )
    combine: ChannelGroups | None = _declare_option(
        None,
        _PREPARATION_GROUP,
        "Average redundant sensors into one channel, given its name and their pattern.",
        doc_type="dict",
        details='For example, ``{"T": "TC_*"}``.',
        pairs=str,
        metavar="NAME=COLUMNS",
    )
    along: Literal["cycle", "arc"] | None = _declare_option(
        None,
        _PREPARATION_GROUP,
        "Compare by percent of each run's duration (cycle), or by percent of the length of the "
        "path that its channels trace (arc). Use arc for a loop, such as force against "
        "deflection.",
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PreparationOptions:
    """How the runs of both sides are put on one time grid."""

    span: Span | None = _declare_option(
        None,
        _SELECTION_GROUP,
        "The start and end of the comparison, in the reference's unit of time. By default, the "
        "time that the real runs cover.",
        doc_type="(float, float)",
        details="Either end may be None.",
        nargs=2,
        type=float,
        metavar=("START", "END"),
    )
    average: Literal["centred", "trailing"] | None = _declare_option(
        None,
        _SELECTION_GROUP,
        "For sensors that report a mean over each time step: average the simulation likewise, "
        "over the step around each time (centred) or before it (trailing).",
        nargs="?",
        const="centred",
    )
    channel_weights: Numbers | NumberByChannel | None = _declare_option(
        None,
        _SELECTION_GROUP,
        "The weight of each channel in the overall skill and score; equal by default. Weights do "
        "not affect a verdict.",
        doc_type="dict or sequence of float",
        pairs=float,
        metavar="CHANNEL=W",
    )
    paired: bool | Literal["order", "name"] = _declare_option(
        False,
        _SELECTION_GROUP,
        "Each real run has its own simulation, so judge their differences. Pair them by order or "
        "by name.",
        doc_type='bool or {"order", "name"}',
        details="True pairs by order, but refuses if the names suggest other pairs.",
        nargs="?",
        const=True,
        metavar="order|name",
    )
    align_timing: bool = _declare_option(
        True,
        _SELECTION_GROUP,
        "Align runs whose timing differs enough to blur their mean curve.",
        details="Tolerances, the p-value, the ``area`` metric and the paper's score always use the "
        "unaligned runs.",
        action=BooleanOptionalAction,
    )
    reference_units: Units | None = _declare_option(
        None,
        _READING_GROUP,
        "Supply or correct the units of the reference's columns.",
        doc_type="dict",
        details='For example, ``{"Time": "ms"}``.',
        pairs=str,
        metavar="COLUMN=UNIT",
    )
    simulation_units: Units | None = _declare_option(
        None,
        _READING_GROUP,
        "Supply or correct the units of the simulation's columns.",
        doc_type="dict",
        pairs=str,
        metavar="COLUMN=UNIT",
    )
    max_gap: Annotated[float, Meta(gt=0, description="a number above 0")] | None = _declare_option(
        None,
        _READING_GROUP,
        "The longest gap in a record to interpolate across; by default 5 time steps.",
        type=float,
        metavar="LENGTH",
    )
    origin: Literal["start", "clock"] | None = _declare_option(
        None,
        _READING_GROUP,
        "Count time from the start of each run, or by the clock of its date-time stamps.",
    )
    baseline: bool | Annotated[Sequence[float | None], _SPAN] | None = _declare_option(
        None,
        _PREPARATION_GROUP,
        "Subtract from each run its mean between two times or, without times, its first value.",
        doc_type="bool or (float, float)",
        details="Pass True for the first value.",
        nargs="*",
        type=float,
        metavar="TIME",
    )
    normalise: bool | str | Sequence[str] | None = _declare_option(
        None,
        _PREPARATION_GROUP,
        "Divide each run by its first value, in the channels named or else in all.",
        doc_type="bool, str or list of str",
        details="Pass True for all channels.",
        nargs="*",
        metavar="CHANNEL",
    )
    unwrap: bool = _declare_option(
        True,
        _PREPARATION_GROUP,
        "Remove jumps of a whole turn from angles in degrees or radians.",
        action=BooleanOptionalAction,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UncertaintyOptions:
    """Uncertainties that the user states, beyond the scatter of the runs."""

    measurement_uncertainty: AmountInput | None = _declare_option(
        None,
        _UNCERTAINTY_GROUP,
        "The standard uncertainty of an error that all real runs share, such as a calibration "
        "error. With one reference curve, its whole uncertainty. It may also name a column of the "
        "reference.",
        doc_type="float, str, array or dict",
        details="Write this and the other uncertainties like a tolerance of `Result.verdict`: "
        '``0.5``, ``"2%"`` and so on.',
        **_AMOUNT_FLAG,
    )
    coverage_factor: PositiveNumber = _declare_option(
        1.0,
        _UNCERTAINTY_GROUP,
        "How many standard deviations the measurement uncertainty stands for.",
        type=float,
        metavar="K",
    )
    numerical_uncertainty: AmountInput | None = _declare_option(
        None,
        _UNCERTAINTY_GROUP,
        "The simulation's standard uncertainty from its mesh and time step.",
        doc_type="float, str, array or dict",
        **_AMOUNT_FLAG,
    )
    input_uncertainty: AmountInput | None = _declare_option(
        None,
        _UNCERTAINTY_GROUP,
        "The simulation's standard uncertainty from its inputs.",
        doc_type="float, str, array or dict",
        **_AMOUNT_FLAG,
    )
    repeatability: AmountInput | None = _declare_option(
        None,
        _UNCERTAINTY_GROUP,
        "The standard deviation of one real run, as known from earlier tests.",
        doc_type="float, str, array or dict",
        details="It lets even one run give a verdict.",
        **_AMOUNT_FLAG,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CredibilityOptions:
    """The segments, Gaussian process and weights of the score of Yang et al. (2026)."""

    window: int | Literal["period", "changepoints"] | None = _declare_option(
        None,
        _CREDIBILITY_GROUP,
        "The number of times in each segment that is scored; 50 by default. Or cut the segments "
        "by period or at changepoints.",
        doc_type='int or {"period", "changepoints"}',
        type=lambda text: int(text) if text.strip(" -").isdecimal() else text,
        metavar="N",
    )
    breaks: float | Numbers | None = _declare_option(
        None,
        _CREDIBILITY_GROUP,
        "The times at which segments start, in place of a window.",
        doc_type="sequence of float",
        type=float,
        nargs="+",
        metavar="TIME",
    )
    period: PositiveNumber | None = _declare_option(
        None,
        _CREDIBILITY_GROUP,
        "The signal's period, for segments or a kernel that need one; detected by default.",
        details="Given alone, it cuts the segments by period.",
        type=float,
    )
    kernel: "Kernel" = _declare_option(
        "rbf",
        _CREDIBILITY_GROUP,
        "The kernel of the Gaussian process that is fitted to each segment: rbf, matern:NU, "
        "periodic, linear or polynomial:DEGREE.",
        doc_type="str or Kernel",
        input_type=object,  # checked by as_kernel
        details="It may also be a `Kernel` of your own, or one of PyMC's.",
    )
    priors: "Priors" = _declare_option(
        "default",
        _CREDIBILITY_GROUP,
        "The priors of that fit: default, or flat for maximum likelihood as in the paper.",
        doc_type="str or Priors",
        input_type=object,  # checked by as_priors
        details="It may also be a `Priors`.",
    )
    band: Probability = _declare_option(
        0.95,
        _CREDIBILITY_GROUP,
        "The probability within each side's band, whose overlap is scored.",
        type=float,
        metavar="P",
    )
    omega: Annotated[tuple[float, float], Meta(description="two weights that sum to 1")] = (
        _declare_option(
            (0.7, 0.3),
            _CREDIBILITY_GROUP,
            "The weights of the score's two parts: the means and the bands.",
            doc_type="(float, float)",
            type=float,
            nargs=2,
        )
    )
    segment_weights: Numbers | None = _declare_option(
        None,
        _CREDIBILITY_GROUP,
        "The weight of each segment; by default its length. The paper weights them equally.",
        doc_type="sequence of float",
        type=float,
        nargs="+",
        metavar="W",
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SamplingOptions:
    """The model of the runs, and the number and seed of the random draws."""

    model: "ModelSpecification | None" = _declare_option(
        None,
        _SAMPLING_GROUP,
        "Take the metrics from a PyMC model of the runs, sampled by MCMC: hierarchical, or "
        "hierarchical-t if some runs may be outliers.",
        doc_type="str, callable or dict",
        input_type=object,  # checked where the model is parsed
        details="It may also be a function that builds a PyMC model, or each side's draws.",
        metavar="NAME",
    )
    inference: Literal["map", "mcmc"] = _declare_option(
        "map",
        _SAMPLING_GROUP,
        "How the paper's score fits each segment: at the most probable hyperparameters (map), or "
        "by sampling them (mcmc).",
    )
    chains: Count = _declare_option(
        4,
        _SAMPLING_GROUP,
        "The number of chains of random draws behind each interval.",
        type=int,
        metavar="N",
    )
    draws: Annotated[int, Meta(ge=20, description="an integer of at least 20")] = _declare_option(
        1000, _SAMPLING_GROUP, "The number of draws in each chain.", type=int, metavar="N"
    )
    tune: Count = _declare_option(
        500,
        _SAMPLING_GROUP,
        "The number of MCMC tuning steps in each chain.",
        type=int,
        metavar="N",
    )
    target_accept: Probability = _declare_option(
        0.9, _SAMPLING_GROUP, "The acceptance rate that MCMC aims for.", type=float, metavar="P"
    )
    permutations: Count | None = _declare_option(
        None,
        _SAMPLING_GROUP,
        "The most reshuffles of the runs behind a p-value. By default 999, or 199 for the paper's "
        "score of a long record.",
        type=int,
        metavar="N",
    )
    random_seed: int = _declare_option(
        0,
        _SAMPLING_GROUP,
        "The seed of all random numbers.",
        doc_type="int, Generator or None",
        input_type=object,  # checked by _resolve_seed
        details="None takes a fresh seed, which the result records.",
        name="seed",
        type=int,
        metavar="N",
    )
    progressbar: bool = _declare_option(True, None, "Show the progress of long jobs.")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Options(
    SamplingOptions, CredibilityOptions, UncertaintyOptions, PreparationOptions, TableOptions
):
    """The options of `bayesval.validate` and `bayesval.compare`, as flat attributes."""

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Build options from user input, checking their types, ranges and combinations."""
        require_keywords("validate", keywords, [option.name for option in fields(cls)])
        require_field_types(cls, keywords)
        options = cls(**keywords)
        for name in "tune", "target_accept":
            if name in keywords and options.inference == "map" and options.model is None:
                raise InputError(
                    t"{name} is only used by {Option('inference', 'mcmc')}, or with a model"
                )
        if options.coverage_factor != 1 and options.measurement_uncertainty is None:
            raise InputError("coverage_factor is only used with a measurement_uncertainty")
        if not (min(options.omega) >= 0 and abs(sum(options.omega) - 1) <= 1e-9):
            raise InputError(
                f"omega must be two weights of at least 0 that sum to 1, not {options.omega}"
            )
        for name, count in (
            ("tune", options.tune),
            ("chains × draws", int(options.chains) * int(options.draws)),
            ("permutations", options.permutations or 1),
        ):
            require_count(name, count, 1, size_limits.DRAWS)
        return replace(options, random_seed=_resolve_seed(options.random_seed))

    def to_record(self) -> dict[str, Any]:
        """Return the options as built-in types, for a report or a file. Arrays are omitted."""
        summaries = {
            option.name: _summarize_amount(getattr(self, option.name))
            for option in fields(self)
            if "amount" in option.metadata["flag"]
        } | {
            "time": self.time if isinstance(self.time, str) else None,
            "kernel": self.kernel.name,
            "priors": self.priors.to_dict(),
            "model": self.model and self.model.name,
        }
        return {name: to_builtins(value) for name, value in (vars(self) | summaries).items()}

    def make_rng(self, purpose: str, *key: int) -> "np.random.Generator":
        """Return a separate stream for each ``purpose``, so that call order has no effect."""
        from numpy.random import SeedSequence, default_rng

        return default_rng(SeedSequence(self.random_seed, spawn_key=(*purpose.encode(), *key)))


def _summarize_amount(amount: object) -> object:
    """Replace arrays by a placeholder, because their values are saved with the runs."""
    if isinstance(amount, Mapping):
        return {channel: _summarize_amount(value) for channel, value in amount.items()}
    if isinstance(amount, str | Real | None):
        return amount
    return str(amount) if getattr(amount, "ndim", 1) == 0 else "an array"


def _resolve_seed(seed: "int | np.random.Generator | None") -> int:
    """Return an integer seed, which a saved result can record. None draws a new one."""
    if seed is None:
        return secrets.randbits(63)
    if hasattr(seed, "integers"):
        return int(seed.integers(2**63))
    return require_count("random_seed", seed, 0)
