"""Reading and writing files as Spark DataFrames."""
