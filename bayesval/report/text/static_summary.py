"""The terminal table for a comparison of two samples."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from bayesval.io.samples import Sample
from bayesval.static.comparison import Comparison, Finding
from bayesval.text import append_unit, escape_control_characters, format_count

_DECISION_STYLES = {
    "rejected": "red",
    "not met": "red",
    "not supported": "red",
    "cannot reject": "yellow",
    "unreliable": "yellow",
}


def render_comparison(comparison: Comparison, reference: Sample, simulation: Sample) -> Group:
    """Render the samples, the assumption checks, the findings, skipped methods and notes."""
    parts: list[RenderableType] = [
        _describe_sample("Reference", reference),
        _describe_sample("Simulation", simulation),
    ]
    if comparison.assumptions:
        parts += [
            Text(f"\nAre the samples {comparison.family}?"),
            _build_table(comparison.assumptions),
        ]
    parts += [
        Text(f"\nDo they agree? (level {comparison.alpha:g})"),
        _build_table(comparison.findings),
        "",
    ]
    parts += [Text(f"Skipped {name}: {reason}.") for name, reason in comparison.skipped.items()]
    return Group(*parts, *map(Text, comparison.notes))


def _describe_sample(side: str, sample: Sample) -> Text:
    name = f" of {sample.name}" if sample.name != "value" else ""
    description = append_unit(
        format_count(len(sample.values), "value") + name, sample.unit, "{} [{}]"
    )
    # rich.Text ignores markup, but passes escape sequences from a file to the terminal.
    return Text(escape_control_characters(f"{side}: {description} from {sample.source}"))


def _build_table(findings: tuple[Finding, ...]) -> Table:
    table = Table(
        *(Column(name, overflow="fold") for name in ("Method", "Looks at", "Assumes")),
        *(Column(name, justify="right", overflow="fold") for name in ("Statistic", "p-value")),
        Column("Decision", overflow="fold"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for finding in findings:
        table.add_row(
            finding.method,
            finding.question,
            finding.assumes,
            f"{finding.statistic:.4g}",
            _format_p_value(finding.p_value),
            Text(finding.decision, _DECISION_STYLES.get(finding.decision, "")),
        )
    return table


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f"{p_value:.3g}" if p_value > 1e-300 else "<1e-300"
