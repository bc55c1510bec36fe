"""Rendering of templates and their figures to one self-contained HTML file."""

import re
import threading
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib import rcParams, style
from matplotlib.figure import Figure

from bayesval import __version__, files
from bayesval.report.labels import USE_BROWSER_FONTS
from bayesval.text import escape_control_characters

# Labels stay SVG text, so the browser renders any script. The salt makes the SVG reproducible.
_STYLE: list[Any] = ["default", {"svg.fonttype": "none", "svg.hashsalt": "bayesval"}]
_MAX_VECTOR_VERTICES = 20_000  # in one figure; with more, rasterised curves are smaller
_MISSING_GLYPH_WARNING = re.compile("Glyph .* missing from|Matplotlib currently does not")
_RC_PARAMS_LOCK = threading.Lock()  # all threads share matplotlib's rcParams


def write_page(template_name: str, path: str | PathLike[str], **context: object) -> None:
    """Render a template to ``path`` atomically. Its figures ignore the caller's rcParams."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesval.report"),
        autoescape=True,
        finalize=_escape_expression,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "to_data_uri": _encode_data_uri,
        "to_rows": lambda texts, label: [(label, text) for text in texts],
    }
    with (
        files.replace_atomically(path) as temporary_path,
        _RC_PARAMS_LOCK,
        _use_report_style(),
        _suppress_glyph_warnings(),
        USE_BROWSER_FONTS.set(True),
    ):
        page = environment.get_template(template_name).render(context, version=__version__)
        temporary_path.write_text(page, encoding="utf-8")


@contextmanager
def _use_report_style() -> Iterator[None]:
    """Apply ``_STYLE``. Unlike ``style.context``, keep what other threads change meanwhile."""
    original = {key: rcParams[key] for key in rcParams if key != "backend"}
    style.use(_STYLE)
    applied = {key: rcParams[key] for key in original if rcParams[key] != original[key]}
    try:
        yield
    finally:
        rcParams.update({key: original[key] for key in applied if rcParams[key] == applied[key]})


@contextmanager
def _suppress_glyph_warnings() -> Iterator[None]:
    """Add and remove one filter. ``catch_warnings`` would also reset other threads' filters."""
    filters: Any = warnings.filters  # typeshed declares this list as a read-only Sequence
    filters.insert(0, glyph_filter := ("ignore", _MISSING_GLYPH_WARNING, UserWarning, None, 0))
    try:
        yield
    finally:
        filters[:] = [entry for entry in filters if entry is not glyph_filter]


def _escape_expression(value: object) -> str:
    """Escape control characters, which can reorder text, and surrogates, which UTF-8 rejects."""
    return value if isinstance(value, Markup) else escape_control_characters(str(value))


def _encode_data_uri(figure: Figure) -> Markup:
    [ax] = figure.axes
    paths = [path for collection in ax.collections for path in collection.get_paths()]
    if sum(map(len, paths + [line.get_path() for line in ax.lines])) > _MAX_VECTOR_VERTICES:
        for artist in *ax.collections, *ax.lines:
            artist.set_rasterized(True)
    figure.savefig(image := BytesIO(), format="svg", dpi=170, metadata={"Date": None})
    return Markup(f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}")
