"""Named data sets, the GMM5 generator, and users' own files."""

from evoens.datasets.dataset import Dataset
from evoens.datasets.gmm5 import make_gmm5
from evoens.datasets.loading import load_dataset
from evoens.datasets.named import NAMED

__all__ = ["NAMED", "Dataset", "load_dataset", "make_gmm5"]
