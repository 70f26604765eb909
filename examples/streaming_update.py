"""Update a saved model from a directory that receives new Parquet files.

    spark-submit examples/streaming_update.py out/model input/ checkpoint/

The model stores the id of its last batch, so it skips a batch that Spark replays after a crash.
Batch ids are specific to the checkpoint: keep the checkpoint for as long as you keep the model.
"""

import argparse

from pyspark.sql import DataFrame, SparkSession

from sparkclust import CategoricalClusteringModel


def main() -> None:
    parser = argparse.ArgumentParser(description="Update a saved model from a stream.")
    parser.add_argument("model", help="a saved model, which each batch overwrites")
    parser.add_argument("input_directory", help="a directory with at least one Parquet file")
    parser.add_argument("checkpoint", help="the stream's checkpoint directory")
    parser.add_argument(
        "--decay", type=float, default=1.0, help="below 1 downweights earlier batches"
    )
    parser.add_argument("--once", action="store_true", help="stop after the existing files")
    args = parser.parse_args()

    def update_model(batch: DataFrame, batch_id: int) -> None:
        # The counts and the batch id are saved together, so they stay consistent after a crash.
        model = CategoricalClusteringModel.load(args.model)
        model.update(batch, args.decay, batchId=batch_id).write().overwrite().save(args.model)

    spark = SparkSession.builder.getOrCreate()
    stream = spark.readStream.schema(spark.read.parquet(args.input_directory).schema)
    writer = stream.parquet(args.input_directory).writeStream.foreachBatch(update_model)
    if args.once:
        writer = writer.trigger(availableNow=True)
    writer.option("checkpointLocation", args.checkpoint).start().awaitTermination()


if __name__ == "__main__":
    main()
