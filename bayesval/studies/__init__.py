"""Compare validation methods on synthetic data whose truth is known.

`run_study` applies methods to scenarios; :doc:`/studies` shows how. Published methods are here as
baselines, and each states how closely it follows its source:

- *from the paper*: stated in the text that was available;
- *derived*: a standard definition, not compared with the original print;
- *a reconstruction*: our choice, whose results must not be attributed to the authors.
"""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
