from .curves import plot_bands as plot_bands
from .curves import plot_difference as plot_difference
from .pages import write_ranking_report as write_ranking_report
from .pages import write_report as write_report
from .scores import plot_distribution as plot_distribution
from .scores import plot_ranking as plot_ranking
from .scores import plot_segments as plot_segments
