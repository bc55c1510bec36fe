"""The progress bar of every long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def open_progress_bar(
    description: str, total: float | None, enabled: bool
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error. The bar is erased on exit."""
    if not enabled:
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_interactive = console.is_terminal or console.is_jupyter
    with Progress(console=console, transient=True, disable=not is_interactive) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
