"""Sample files with invented numbers. Saved results here are never regenerated.

- exports: stand-ins for instruments' and solvers' files, each with its expected reading.
- format-1, format-2: results saved by the release that froze each format, with their answers.
- zeroed-sector.nc: a saved result with 512 bytes zeroed, on which HDF5 loops forever.
"""

from pathlib import Path

SAMPLES = Path(__file__).parent
