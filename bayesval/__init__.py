"""How far a simulation can be trusted, from only a few real runs."""

from lazy_loader import attach_stub

__version__ = "0.3.0.dev0"

# The names in __init__.pyi load on first use, so that nothing waits for what it does not need.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
