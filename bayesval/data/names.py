"""Classify column names, and match them against requested names and wildcard patterns."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from bayesval.data.units import split_unit

_TIME = r"time|times|zeit|temps|tiempo|tempo|tijd|tid|timestamp|time_stamp|date_?time"
_RUN = r"run|test|trial|rep|repeat|replicate|specimen|sample|shot|sim|simulation|exp|experiment"
_RUN_AXIS = re.compile(
    rf"(?:{_RUN}|case|seed|member|draw|reali[sz]ation|versuch|id)s?(?:_?(?:id|no|nr|number|name|#))?"
)
_RUN_LABEL = re.compile(rf"(?<![a-z])(?:{_RUN})(?:[ _#-]*\d+|[ _-][a-z])(?![a-z\d])", re.I)
_CHANNEL_AXIS = re.compile(r"(?:channel|variable|output|sensor|signal|component)s?|quantity")
_CHANNEL = re.compile(r"(?:ch|chan|channel|probe|sensor)_?(?:\d+|[a-h])(?:_.*|v)?|.+\[[\d,]+\]")
_COUNTER = re.compile(
    r"(?:(?:index|idx|row|line|rec|record|scan|sample|frame|(?:data_?)?point|pt|reading|sequence"
    r"|(?:time_?)?step|increment|image|messpunkt)s?_?)?(?:no|nr|num|number|index|id|count|#)?"
    r"|s[lr]?_no|unnamed:_0"
)
_DIFFERENCE = re.compile(r"(?:^|_)(?:δ|delta|dt(?:_|\d|$)|diff(?:_|$|erence)|rise|excess|increase)")
# Unlike in fnmatch, brackets are a wildcard only around digits. Other brackets enclose a unit.
_DIGIT_RANGES = "|".join(f"{low}-[{low}-9]" for low in range(9))
_WILDCARD = re.compile(rf"(\*+|\?|\[(?:{_DIGIT_RANGES}|\d)+\])")
SUMMARY_LABEL_PATTERN = re.compile(
    r"(?:grand )?(?:totals?|summe?|mean|average|avg|median|std(?:\.? ?dev)?|stdev|sd"
    r"|standard deviation|min(?:imum)?|max(?:imum)?|count|mittelwert)[.:]?",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Return a matching key for ``name`` that ignores case and word separators."""
    return re.sub(r"[\s_.]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def get_name_stem(name: str) -> str:
    """Return the normalised name without digits or a run label: "strain" for "Strain 2"."""
    return re.sub(r"[\d_]+", "", normalise_name(split_run_label(name)[1] or name))


def rank_time_name(name: str) -> int:
    """Rank ``name`` as a time column: 3 for "Time", 2 for "t", 1 for "Elapsed time", else 0."""
    if re.fullmatch(rf"(?:{_TIME})_?\d*", normalise_name(name)):
        return 3
    if name in ("t", "tout"):  # Simulink writes "tout"; an uppercase "T" may be temperature
        return 2
    pattern = rf"(?:^|[_-])(?:{_TIME}|elapsed|stamp|seconds|runtime|simtime|[^\W_]+zeit)(?:_|$)"
    return 1 if re.search(pattern, normalise_name(name)) else 0


def is_run_axis(name: str) -> bool:
    """Return whether ``name`` denotes a column or dimension of run identifiers."""
    return bool(_RUN_AXIS.fullmatch(normalise_name(name)))


def is_channel_axis(name: str) -> bool:
    """Return whether ``name`` denotes a dimension of channel identifiers."""
    return bool(_CHANNEL_AXIS.fullmatch(normalise_name(name)))


def is_channel_name(name: str) -> bool:
    """Return whether ``name`` denotes an instrument input or a vector element, and not a run."""
    return bool(_CHANNEL.fullmatch(normalise_name(name)))


def is_difference_name(name: str) -> bool:
    """Return whether ``name`` denotes a difference, such as a temperature rise."""
    return bool(_DIFFERENCE.search(normalise_name(name)))


def is_counter_name(name: str) -> bool:
    """Return whether ``name`` may denote a row counter."""
    return bool(_COUNTER.fullmatch(normalise_name(name)))


def split_run_label(name: str) -> tuple[str, str]:
    """Split "Force run 2" into ("run 2", "Force"). The label is "" if ``name`` has none."""
    match = _RUN_LABEL.search(name)
    if not match:
        return "", name
    return match[0], (name[: match.start()] + name[match.end() :]).strip(" _-:,.()[]")


def list_alternatives(request: str, reference: bool = True) -> list[str]:
    """List the names to try for "A=B": itself, then A before B only if ``reference`` is true."""
    first, *others = (name.strip() for name in request.split("="))
    if not others:
        return [request]
    return [request, first, *others] if reference else [request, *others, first]


def find_name_indices(pattern: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the ``names`` that match ``pattern`` under the strictest rule.

    The rules are: exact; normalised with wildcards; without the unit; as a field of a struct.
    """
    return (
        [i for i, name in enumerate(names) if name == pattern]
        or [i for i, name in enumerate(names) if _match_pattern(pattern, name)]
        or [
            i
            for i, name in enumerate(names)
            if normalise_name(name) == normalise_name(split_unit(pattern)[0])
        ]
        or [i for i, name in enumerate(names) if name.endswith(f".{pattern}")]
    )


def find_first_alternative(
    request: str, names: Sequence[str], reference: bool = True
) -> tuple[str, list[int]]:
    """Return the first alternative of ``request`` that matches, and the matching indices."""
    for pattern in list_alternatives(request, reference):
        if indices := find_name_indices(pattern, names):
            return pattern, indices
    return "", []


def is_pattern(name: str) -> bool:
    """Return whether ``name`` contains a wildcard."""
    return bool(_WILDCARD.search(name))


def translate_name(name: str, source_pattern: str, target_pattern: str) -> str:
    """Substitute the wildcard matches of ``name``: from "T*" to "TC_*", "T7" becomes "TC_7"."""
    match = _match_pattern(source_pattern, name)
    groups = iter(match.groups() if match else ())
    return _WILDCARD.sub(lambda _: next(groups, ""), target_pattern)


def _match_pattern(pattern: str, name: str) -> re.Match[str] | None:
    return _compile_pattern(pattern).fullmatch(normalise_name(name))


@lru_cache(maxsize=4096)
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a wildcard pattern to a regular expression with one group per wildcard."""
    parts = _WILDCARD.split(normalise_name(pattern))
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [
        {"*": "(.*)", "?": "(.)"}.get(wildcard[0], f"({wildcard})") for wildcard in parts[1::2]
    ]
    return re.compile("".join(parts))
