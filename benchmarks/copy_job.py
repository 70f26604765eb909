"""The baseline of a cold job: spark-submit benchmarks/copy_job.py CSV_INPUT PARQUET_OUTPUT"""

import sys

from pyspark.sql import SparkSession

if __name__ == "__main__":
    input_path, output_path = sys.argv[1:]
    SparkSession.builder.getOrCreate().read.csv(input_path, header=True).write.parquet(output_path)
