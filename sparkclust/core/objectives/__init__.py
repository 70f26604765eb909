"""The objectives, by the name that the `objective` setting gives them."""

from sparkclust.core.objectives.base import Clustering, Objective, compute_gain
from sparkclust.core.objectives.impurity import (
    CategoryUtility,
    Entropy,
    ImpurityObjective,
    UnweightedEntropy,
)
from sparkclust.core.objectives.likelihood import Likelihood

__all__ = [
    "CATEGORY_UTILITY",
    "ENTROPY",
    "IMPURITY_OBJECTIVES",
    "LIKELIHOOD",
    "OBJECTIVES",
    "UNWEIGHTED_ENTROPY",
    "Clustering",
    "ImpurityObjective",
    "Objective",
    "compute_gain",
]

LIKELIHOOD = Likelihood()
ENTROPY, CATEGORY_UTILITY, UNWEIGHTED_ENTROPY = Entropy(), CategoryUtility(), UnweightedEntropy()
# The greedy method is defined for these only.
IMPURITY_OBJECTIVES: dict[str, ImpurityObjective] = {
    objective.name: objective for objective in (ENTROPY, CATEGORY_UTILITY, UNWEIGHTED_ENTROPY)
}
OBJECTIVES: dict[str, Objective] = {LIKELIHOOD.name: LIKELIHOOD, **IMPURITY_OBJECTIVES}
