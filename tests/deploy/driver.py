"""A Spark driver that runs the pickled tests that it receives: python driver.py PORT."""

import signal
import sys
import traceback
from multiprocessing.connection import Client

from pyspark import cloudpickle
from pyspark.sql import SparkSession


def run_received_tests(port):
    """Run each test received from `port`. Reply with its traceback, or no bytes if it passed."""
    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session = SparkSession.builder.getOrCreate()
    with Client(("127.0.0.1", int(port))) as connection:
        while True:
            payload = connection.recv_bytes()
            try:
                test, session_parameter = cloudpickle.loads(payload)
                test(**{session_parameter: session})
            except BaseException:
                connection.send_bytes(traceback.format_exc().encode())
            else:
                connection.send_bytes(b"")


if __name__ == "__main__":
    run_received_tests(sys.argv[1])
