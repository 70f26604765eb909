"""The `pyspark.ml` classes: adapters from its conventions to the backend-independent code."""
