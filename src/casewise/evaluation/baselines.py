"""The usual classifiers, each with the preparation that it needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from casewise.compiling import Array, thread_count
from casewise.similarity.features import CATEGORY, Feature

_HUGE = 1e30


def matrix(values: Array) -> Array:
    """[record, feature] from a schema's values, with nothing infinite."""
    return np.clip(values.T, -_HUGE, _HUGE)


def coded(features: Sequence[Feature]) -> list[int]:
    return [at for at, feature in enumerate(features) if feature.kind == CATEGORY]


def one_hot(features: Sequence[Feature]) -> Any:
    """Standardised numbers, with the median for a missing one, and one-hot categories."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
    return ColumnTransformer([("categories", categories, coded(features))], remainder=numbers)


def boosted(**settings: Any) -> Any:
    return LGBMClassifier(n_jobs=thread_count(), verbosity=-1, **settings)


def baselines(features: Sequence[Feature], rows: int) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each estimator, and the arguments for its `fit`."""
    threads, native = thread_count(), {"categorical_feature": coded(features)}
    prepared = {
        "random forest": RandomForestClassifier(n_jobs=threads, random_state=0),
        "k-NN": KNeighborsClassifier(min(5, rows), n_jobs=threads),
        "logistic regression": LogisticRegression(max_iter=200),
    }
    return {
        "LightGBM": (boosted(), native),
        # With rare labels the default diverges, and a little regularisation cures that.
        "LightGBM, L2 = 1": (boosted(reg_lambda=1.0), native),
        **{name: (make_pipeline(one_hot(features), model), {}) for name, model in prepared.items()},
        "commonest label": (DummyClassifier(), {}),
    }
