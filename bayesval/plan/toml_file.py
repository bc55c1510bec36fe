"""Read a plan's TOML file, with hints for common syntax errors."""

import re
import tomllib
from pathlib import Path
from typing import Any

from bayesval import size_limits
from bayesval.errors import InputError

BACKSLASH_HINT = "write paths with /, or put them in 'single quotes'"


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """Return the parsed document and its text."""
    if not path.is_file():
        raise InputError("no such file")
    size_limits.require_at_most(
        size_limits.PLAN_BYTES, path.stat().st_size, "bytes", "is it a plan?"
    )
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        excerpt = f": {line[:80]}" if line else ""
        raise InputError(f"invalid TOML. {error}{excerpt}{_get_syntax_hint(line)}") from None
    except (ValueError, RecursionError) as error:  # an integer too long, or nesting too deep
        raise InputError(f"invalid TOML. {error}") from None


def _get_syntax_hint(line: str) -> str:
    if re.search("[“”„‘’]", line):
        return '; use straight quotes, "like these"'
    if "\xa0" in line:
        return "; replace its no-break spaces with plain ones"
    if "%" in line and not re.search("[\"']", line):
        return '; put a percentage in quotes, like "10%"'
    return f"; {BACKSLASH_HINT}" if "\\" in line else ""
