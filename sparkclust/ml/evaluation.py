"""The Spark ML evaluator."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sparkclust.backends.spark.dataset import SparkDataset
from sparkclust.core.objectives import OBJECTIVES
from sparkclust.ml.params import create_set_params, forward_keywords
from sparkclust.ml.persistence import JsonPersistenceMixin
from sparkclust.settings import Settings
from sparkclust.training.label_evaluation import evaluate_labels


class CategoricalClusteringEvaluator(JsonPersistenceMixin, Evaluator):
    """Evaluate a column of cluster labels, from any tool, by one of the objectives.

    `evaluate(dataset)` returns the value of `objective` as a float. Columns are selected and
    encoded as by `CategoricalClustering` with the same Params. Rows with a null label are
    excluded. Every parameter is an optional Param with a getter and a setter.

    Parameters
    ----------
    objective : {"likelihood", "entropy", "category_utility", "unweighted_entropy"}
        The metric to compute. "likelihood", the default, is the mean log2-likelihood of a row in
        its labelled cluster, which is usually below the `summary.logLikelihood` of a mixture.
    predictionCol : str
        The column of labels, with at most 1,000 distinct values.
    inputCols, excludeCols, categoricalCols, setCols, textCols : sequence of str
        Column selection, as in `CategoricalClustering`. Exclude outcomes and other outputs.
    ordinalCols, numBins, binEdges, maxCategories, decimalMark, dateOrder, validateInput
        Encoding, as in `CategoricalClustering`.
    handleMissing, missingValues
        Missing values, as in `CategoricalClustering`.
    weightCol, columnWeights
        Row and column weights, as in `CategoricalClustering`.
    sampleRows, seed : int
        The size and the random seed of the sample from which the encoding is inferred.

    Raises
    ------
    SettingError
        If a keyword is unknown or a value is invalid.

    Examples
    --------
    Within each cluster, `plan` is constant and `device` has one bit of entropy.

    >>> from sparkclust import CategoricalClusteringEvaluator
    >>> data = spark.createDataFrame(
    ...     [("Family", "TV", 0), ("Family", "Phone", 0),
    ...      ("Basic", "TV", 1), ("Basic", "Phone", 1)],
    ...     ["plan", "device", "segment"],
    ... )
    >>> evaluator = CategoricalClusteringEvaluator(objective="entropy", predictionCol="segment")
    >>> round(evaluator.evaluate(data), 6)
    1.0
    """

    @forward_keywords
    def __init__(
        self,
        /,
        *,
        objective: str = Settings.objective,
        predictionCol: str = Settings.prediction_col,
        inputCols: Sequence[str] | None = Settings.input_cols,
        excludeCols: Sequence[str] | None = Settings.exclude_cols,
        categoricalCols: Sequence[str] | None = Settings.categorical_cols,
        setCols: Sequence[str] | None = Settings.set_cols,
        textCols: Sequence[str] | None = Settings.text_cols,
        ordinalCols: Mapping[str, Sequence[Any]] | None = Settings.ordinal_cols,
        numBins: int | None = Settings.num_bins,
        binEdges: Mapping[str, Any] | None = Settings.bin_edges,
        maxCategories: int = Settings.max_categories,
        handleMissing: str = Settings.handle_missing,
        missingValues: Sequence[Any] | Mapping[str, Sequence[Any]] | None = Settings.missing_values,
        decimalMark: str | None = Settings.decimal_mark,
        dateOrder: str | None = Settings.date_order,
        validateInput: bool = Settings.validate_input,
        weightCol: str | None = Settings.weight_col,
        columnWeights: Mapping[str, float] | None = Settings.column_weights,
        sampleRows: int | None = Settings.sample_rows,
        seed: int = Settings.seed,
    ) -> None:
        """Set the Params that are passed. The others keep their defaults and stay unset."""

    setParams = create_set_params(__init__)

    def _evaluate(self, dataset: DataFrame) -> float:
        settings = self._build_settings()
        metrics = evaluate_labels(SparkDataset(dataset), settings)
        return metrics.get_objective_value(settings.objective)

    def isLargerBetter(self) -> bool:
        """Return whether `objective` is maximized, as likelihood and category utility are.

        Examples
        --------
        >>> evaluator.isLargerBetter()
        False
        """
        return OBJECTIVES[self.getObjective()].is_larger_better
