"""Other clustering libraries behind one signature.

Each `fit_*` function takes integer `codes` of shape (n_rows, n_columns), the number of clusters
`k` and the number of initializations `n_init`, and returns labels of shape (n_rows,).
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import OneHotEncoder

Baseline = Callable[[np.ndarray, int, int], np.ndarray]


def get_library_name(baseline: Baseline) -> str:
    return baseline.__name__.removeprefix("fit_")


def encode_one_hot(codes: np.ndarray, dense: bool = True) -> np.ndarray | sparse.csr_matrix:
    return OneHotEncoder(dtype=np.float32, sparse_output=not dense).fit_transform(codes)


def fit_scikit_learn(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    # KMeans is faster on sparse input for a large table, and on dense input for a small one.
    features = encode_one_hot(codes, dense=len(codes) < 100_000)
    return KMeans(k, n_init=n_init, random_state=0).fit(features).labels_


def fit_kluster_fudge(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    from kluster_fudge import KModes

    return KModes(k, n_init=n_init, random_state=0).fit_predict(codes)


def fit_faster_kmodes(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    from FasterKModes import FasterKModes

    codes = np.ascontiguousarray(codes, np.uint8)
    model = FasterKModes(k, n_init=n_init, random_state=0, print_log=False)
    model.fit(codes)
    return model.predict(codes)


def fit_kmodes(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    """Ignore `n_init`, because the default initialization (Cao's) is deterministic."""
    from kmodes.kmodes import KModes

    return KModes(k).fit_predict(codes)


def fit_stepmix(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    from stepmix import StepMix

    model = StepMix(
        k, measurement="categorical", n_init=min(n_init, 3), random_state=0, progress_bar=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(codes).predict(codes)


def fit_sib_clustering(codes: np.ndarray, k: int, n_init: int) -> np.ndarray:
    from sib import SIB

    features = encode_one_hot(codes, dense=False).astype(np.int64)
    return SIB(k, n_init=n_init, random_state=0, n_jobs=1).fit(features).labels_
