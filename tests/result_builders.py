from dataclasses import replace

from bayesval.io.aligned_reading import read_aligned_data
from bayesval.options import Options
from bayesval.validation.analysis import SavedResults
from bayesval.validation.result import Result


def align_simulations(reference, simulations, **options):
    """Return the aligned data that `compare` would analyse."""
    return read_aligned_data(reference, simulations, Options.from_keywords(**options))


def replace_score(result, *, name="simulation", **changes):
    """Return a copy of ``result`` whose paper's score has some fields replaced."""
    analysis = result.analysis
    saved = SavedResults(replace(analysis.score, **changes), analysis.difference_test)
    return Result(replace(analysis, name=name, saved=saved))
