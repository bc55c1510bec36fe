from . import report as report
from . import static as static
from . import studies as studies
from .assessment.across.accuracy import Accuracy as Accuracy
from .assessment.across.accuracy import Expectation as Expectation
from .assessment.across.bare import across as across
from .assessment.diagnosis import Diagnosis as Diagnosis
from .assessment.estimate import Estimate as Estimate
from .assessment.loading import load as load
from .assessment.planning import runs_needed as runs_needed
from .assessment.plans.assessment import Assessment as Assessment
from .assessment.plans.assessment import run_plan as run_plan
from .assessment.ranking import Ranking as Ranking
from .assessment.ranking import compare as compare
from .assessment.requirements import Requirement as Requirement
from .assessment.result import Result as Result
from .assessment.segment_model import segment_model as segment_model
from .assessment.validation import validate as validate
from .assessment.verdict import Verdict as Verdict
from .errors import InputError as InputError
from .io.reading import read_runs as read_runs
from .models.gp.kernels import Kernel as Kernel
from .models.gp.priors import LogNormal as LogNormal
from .models.gp.priors import Priors as Priors

__version__: str
