from .rank_diagram import plot_critical_difference as plot_critical_difference
from .report import write_report as write_report
from .statistics import paired_scores as paired_scores
from .statistics import pairwise_tests as pairwise_tests
from .statistics import rank_methods as rank_methods
from .summary import summarise as summarise
from .tables import dataset_table as dataset_table
from .volumes import hypervolumes as hypervolumes
