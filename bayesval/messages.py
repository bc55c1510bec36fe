"""Messages that name options, rendered in the syntax of the interface that the user called."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Literal

type Interface = Literal["python", "shell", "toml", "any"]
"""Where a message is shown. "any" is for text that is stored, and so read through all of them."""

type OptionValue = bool | float | str | tuple[float | str | None, ...] | None
type MessageSource = str | Template | Message


@dataclass(frozen=True)
class Option:
    """An option's keyword and, unless it is None, a value to suggest."""

    name: str
    value: OptionValue = None

    def render(self, interface: Interface) -> str:
        """Return text that the user can paste into ``interface``."""
        match interface:
            case "python":
                return f"{self.name}={'' if self.value is None else repr(self.value)}"
            case "toml":
                value = json.dumps(self.value, ensure_ascii=False)
                return self.name if self.value is None else f"{self.name} = {value}"
            case "shell":
                return self._render_flag()
            case "any":
                return f"{self.render('shell')} ({self.render('python')} in Python)"

    def _render_flag(self) -> str:
        flag = self.name.replace("_", "-")
        if self.value is False:
            return f"--no-{flag}"
        if self.value is None or self.value is True:
            return f"--{flag}"
        values = self.value if isinstance(self.value, tuple) else (self.value,)
        return shlex.join([f"--{flag}", *map(str, values)])


class Message:
    """Text with `Option` placeholders, from a template such as ``t"set {Option('time')}"``.

    A template may interpolate other templates and messages, whose options are preserved.
    """

    def __init__(self, source: MessageSource) -> None:
        self.parts = tuple(_iterate_parts(source))

    def render(self, interface: Interface) -> str:
        """Return the text, with each option in the syntax of ``interface``."""
        return "".join(p if isinstance(p, str) else p.render(interface) for p in self.parts)

    def __str__(self) -> str:
        return self.render("python")

    def __repr__(self) -> str:
        return repr(str(self))


def _iterate_parts(source: MessageSource | Option) -> Iterator[str | Option]:
    if isinstance(source, str | Option):
        yield source
    elif isinstance(source, Message):
        yield from source.parts
    else:
        for part in source:
            if isinstance(part, str):
                yield part
            elif isinstance(part.value, Template | Message | Option):
                yield from _iterate_parts(part.value)
            else:
                yield format(convert(part.value, part.conversion), part.format_spec)
