"""Rank several candidate models against one reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from bayesval.errors import InputError
from bayesval.inference.estimate import CREDIBILITY, Estimate
from bayesval.io.run_source import RunSource
from bayesval.metrics.custom import MetricFunction
from bayesval.metrics.registry import METRICS
from bayesval.options import Options
from bayesval.signatures import accept_options
from bayesval.text import escape_control_characters, format_list, format_rows
from bayesval.validation.notes import describe_data
from bayesval.validation.result import Result
from bayesval.validation.validate import parse_options, validate_simulations
from bayesval.validation.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {"low": "90% from", "high": "to", "beats_next": "P(beats next)", "best": "P(best)"}
_INCOMPLETE_NOTE = "Ranked last, since it covers less than the others."
_MISFIT_NOTE = "The paper's score is too high, since its kernel cannot follow the curves."


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Candidate models in order of one metric, the best first, as `compare` returns them.

    Attributes
    ----------
    results : dict of Result
        Each candidate's result by name, equal to the one that `validate` returns.
    estimates : dict of Estimate
        Each candidate's estimate of the metric that ranks them.
    closeness : numpy.ndarray
        Draws of each candidate's closeness to the metric's ideal value, shaped (candidate, draw).
        They are NaN if no candidate has an interval.
    short : tuple of str
        The candidates that omit times which others cover. They are ranked last.
    """

    results: dict[str, Result]
    estimates: dict[str, Estimate]
    closeness: np.ndarray
    short: tuple[str, ...]

    @property
    def by(self) -> str:
        """The name of the metric that ranks the candidates."""
        return next(iter(self.estimates.values())).name

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A DataFrame with one row for each candidate, the best first.

        Its columns are the number of ``runs``; the metric that ranks, with its 90% interval from
        ``low`` to ``high``; ``beats_next``, the probability of being better than the next row; and
        ``best``, that of being the best of all. Then come ``skill``, ``rms_error`` if there is one
        channel, and the paper's ``credibility``. Intervals and probabilities are NaN where the
        runs give none.
        """
        import pandas as pd

        results, estimates = list(self.results.values()), self.estimates.values()
        low, high = np.transpose([estimate.ends for estimate in estimates])
        is_best = self.closeness == self.closeness.max(axis=0)
        columns = {
            "runs": [len(result.campaign.simulation.values) for result in results],
            self.by: [estimate.value for estimate in estimates],
            "low": low,
            "high": high,
            "beats_next": [*np.diagonal(self.beats, 1), np.nan],
            "best": (is_best / is_best.sum(axis=0)).mean(axis=1) if is_best.any() else np.nan,
        }
        has_one_channel = len(results[0].campaign.channels) == 1
        for name in "skill", *(["rms_error"] if has_one_channel else []), CREDIBILITY:
            columns.setdefault(name, [result.metric(name).value for result in results])
        return pd.DataFrame(columns, pd.Index(list(self.results), name="model"))

    @cached_property
    def beats(self) -> "pd.DataFrame":
        """A DataFrame of the probability that the row's candidate is better than the column's.

        Ties count half. Judge an order by these probabilities, and not by whether intervals
        overlap: all the intervals include the same uncertainty of the reference.
        """
        import pandas as pd

        closeness = np.maximum(self.closeness, -1e300)  # the difference of two -inf is NaN
        probabilities = [(1 + np.sign(draws - closeness).mean(axis=1)) / 2 for draws in closeness]
        return pd.DataFrame(probabilities, list(self.results), list(self.results))

    @property
    def notes(self) -> list[str]:
        """The candidates' distinct notes. Unless a note applies to all, their names precede it."""
        names_by_note: dict[str, list[str]] = {}
        for name, result in self.results.items():
            for note in (
                f"Compared {describe_data(result.campaign, with_simulation=False)}.",
                *([_INCOMPLETE_NOTE] if name in self.short else []),
                *result.campaign.omissions,
                *result.notes,
                *(f"MCMC failed its checks for {fit}." for fit in result.unconverged),
                *([_MISFIT_NOTE] if result.share_misfitted > 0 else []),
            ):
                names_by_note.setdefault(note, []).append(name)
        return [
            note if len(names) == len(self.results) else f"{format_list(names)}: {note}"
            for note, names in names_by_note.items()
        ]

    def summary(self, verdicts: Mapping[str, Verdict] | None = None) -> str:
        """Format the ranking as a text table, followed by its notes.

        Parameters
        ----------
        verdicts : dict of Verdict, optional
            A verdict for every candidate by name, to show as a column.

        Returns
        -------
        str
            The text that ``bayesval compare`` prints.
        """
        table = self._format_table().rename(index=escape_control_characters)
        if verdicts:
            table.insert(0, "verdict", [verdicts[name].decision for name in self.results])
        notes = [("Note", note) for note in self.notes]
        title = (
            f"Ranked by {escape_control_characters(self.by)}, best first. P stands for probability."
        )
        return "\n\n".join([title, table.to_string(), format_rows(notes)])

    def _format_table(self) -> "pd.DataFrame":
        table = self.table.map(lambda value: "-" if np.isnan(value) else f"{value:.3g}")
        for name in "beats_next", "best":
            table[name] = self.table[name].map("{:.2f}".format).replace("nan", "-")
        unit = next(iter(self.results.values())).campaign.units[0]
        headings = _HEADINGS | {CREDIBILITY: "paper's score"}
        headings |= {"rms_error": escape_control_characters(f"rms_error [{unit}]")} if unit else {}
        return table.rename(columns=headings).rename_axis(None)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        table = self._format_table().to_html()
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<ul>{notes}</ul></div>'


@accept_options(Options)
def compare(
    reference: RunSource,
    simulations: Mapping[str, RunSource],
    *,
    by: str | MetricFunction = "skill",
    channel: str | None = None,
    **options: object,
) -> Ranking:
    """Rank several candidate models against the same real runs.

    The options are those of `validate`, and each candidate's result equals that of `validate`.

    Parameters
    ----------
    reference : array, path, DataFrame, DataArray or list
        The real runs, as for `validate`.
    simulations : dict
        The runs of two or more candidates, by name.
    by : str or callable, default "skill"
        The metric to rank by, as for `Result.metric`. The candidate closest to the metric's ideal
        value comes first. The ideal value of a custom function is 0.
    channel : str, optional
        The output to rank by. Without it, a metric that has no unit is averaged over all channels.

    Returns
    -------
    Ranking
        The candidates, the best first, and the probabilities of that order.

    Raises
    ------
    InputError
        If there are fewer than two candidates, or for any input that `validate` rejects.

    See Also
    --------
    Result.verdict : Decide whether a candidate is good enough. Even the best may not be.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesval as bv
    >>> truth = np.linspace(0, 10, 50) ** 2
    >>> tests = truth + np.random.default_rng(0).normal(0, 0.5, (5, 50))
    >>> ranking = bv.compare(tests, {"coarse": 1.2 * truth, "fine": 1.02 * truth})
    >>> list(ranking.results)
    ['fine', 'coarse']
    >>> round(float(ranking.beats.loc["fine", "coarse"]), 2)
    1.0
    """
    if not isinstance(simulations, Mapping) or len(simulations) < 2:
        raise InputError('simulations must be a dict of two or more models: {"A": runs, "B": runs}')
    if not (callable(by) or by in (*METRICS, CREDIBILITY)):
        raise InputError(f"by must be one of {', '.join(METRICS)} or {CREDIBILITY}, not {by!r}")
    simulations = {str(name): runs for name, runs in simulations.items()}
    results = {
        result.name: result
        for result in validate_simulations(reference, simulations, parse_options(options))
    }
    estimates = {name: result.metric(by, channel) for name, result in results.items()}
    closeness = {
        name: result.analysis.compute_ranking_draws(by, channel) for name, result in results.items()
    }

    # Rank incomplete candidates last, so that omitting a difficult interval cannot improve a rank.
    min_omission_count = min(len(result.campaign.omissions) for result in results.values())
    incomplete = tuple(
        name for name in results if len(results[name].campaign.omissions) > min_omission_count
    )
    tie_channel = channel or next(iter(results.values())).campaign.channels[0]
    errors = {name: results[name].metric("rms_error", tie_channel).value for name in results}
    order = sorted(
        results, key=lambda name: (name in incomplete, -closeness[name][0], errors[name])
    )
    if all(draws is None for _, draws in closeness.values()):
        matrix = np.full((len(order), 1), np.nan)
    else:  # a candidate without draws is compared by its point estimate
        rows = {
            name: value if draws is None else draws for name, (value, draws) in closeness.items()
        } | dict.fromkeys(incomplete, -np.inf)
        matrix = np.reshape(np.broadcast_arrays(*(rows[name] for name in order)), (len(order), -1))
    return Ranking(
        {name: results[name] for name in order},
        {name: estimates[name] for name in order},
        matrix,
        incomplete,
    )
