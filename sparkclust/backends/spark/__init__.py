"""The Spark backend. It uses only the DataFrame API, so it also runs on Spark Connect."""
