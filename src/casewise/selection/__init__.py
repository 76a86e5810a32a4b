"""Feature selection, and the classifiers that it scores subsets with."""

from casewise.selection.bayes import KernelNaiveBayes
from casewise.selection.selectors import GainBayesSelector, SequentialSelector, rank_features
from casewise.selection.svms import LeastSquaresSVM, ReducedSVM

__all__ = [
    "GainBayesSelector",
    "KernelNaiveBayes",
    "LeastSquaresSVM",
    "ReducedSVM",
    "SequentialSelector",
    "rank_features",
]
