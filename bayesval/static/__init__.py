"""Validate outputs that are one number a run, such as a peak, a lifetime or a miss distance.

All arguments are plain numbers in one unit. :doc:`/static` shows how to choose a method.

The methods follow Ling and Mahadevan (2013) and Tang and Wang (2002). Neither paper was available
in full, so each function says where its parts come from:

- *from the paper*: stated in the text that was available;
- *derived*: standard, or worked out from the paper's hypotheses, but not compared with the print;
- *a reconstruction*: our choice, whose numbers must not be attributed to the authors.
"""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
