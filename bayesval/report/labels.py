"""Figure labels from user-supplied names: truncated, never parsed as TeX, with font fallback."""

import textwrap
from contextvars import ContextVar
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from bayesval.text import append_unit, escape_control_characters

USE_BROWSER_FONTS = ContextVar("use_browser_fonts", default=False)
"""Whether labels become SVG text, for which the browser does the font fallback."""


def set_label(artist: Text, name: str, unit: str = "", *, width: int, max_lines: int = 1) -> None:
    """Set ``artist`` to ``name [unit]``, in at most ``max_lines`` lines of ``width`` characters."""
    name, unit = (escape_control_characters(" ".join(text.split())) for text in (name, unit))
    if not USE_BROWSER_FONTS.get():
        name, unit = _apply_font_fallback(artist, name), _apply_font_fallback(artist, unit)
    unit = _truncate_middle(unit, width // 2)
    for max_length in range(width * max_lines, 0, -1):
        label = append_unit(_truncate_middle(name, max_length), unit, "{} [{}]")
        if len(lines := textwrap.wrap(label, width)) <= max_lines:
            break
    artist.set(text="\n".join(lines), parse_math=False, usetex=False)


def format_percent(probability: float) -> str:
    """Format with up to 10 significant digits, so that 99.9% is not rounded to 100%."""
    return f"{100 * probability:.10g}%"


def _truncate_middle(text: str, max_length: int) -> str:
    """Keep the prefix and the suffix, where long names usually differ."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[len(text) - (max_length - 1) // 2 :]}"


def _apply_font_fallback(artist: Text, text: str) -> str:
    """Add the font families that ``text`` needs, and escape characters that no font has."""
    code_points = _load_code_points(font_manager.findfont(artist.get_fontproperties()))
    for character in sorted(c for c in set(text) if ord(c) not in code_points):
        if (family := _find_font_family(character)) is None:
            text = text.replace(character, ascii(character)[1:-1])
        elif family not in artist.get_fontfamily():
            artist.set_fontfamily([*artist.get_fontfamily(), family])
    return text


@cache
def _find_font_family(character: str) -> str | None:
    for font in font_manager.fontManager.ttflist:
        if (
            (font.style, font.weight) == ("normal", 400)
            and "Last Resort" not in font.name  # it has a placeholder glyph for every character
            and ord(character) in _load_code_points(font.fname)
        ):
            return font.name
    return None


@cache
def _load_code_points(font_path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(font_path).get_charmap())
    except OSError, RuntimeError:  # matplotlib's font cache can list uninstalled fonts
        return frozenset()
