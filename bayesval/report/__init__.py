"""Draw figures and write HTML reports. This package computes no statistics.

Each ``plot_`` function returns a matplotlib figure, and needs no display. See :doc:`/report`.
"""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
