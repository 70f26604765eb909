"""Job descriptions for the Spark UI, and tags that let an interrupt cancel only our own jobs."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

_DESCRIPTION_PROPERTY = "spark.job.description"


def get_spark_context(session: SparkSession) -> Any:
    """Return the `SparkContext` of `session`, or None if it is inaccessible.

    Spark Connect and Databricks shared compute both deny access, with different exception types.
    """
    try:
        context = session.sparkContext
        context.getLocalProperty(_DESCRIPTION_PROPERTY)
    except Exception:
        return None
    return context


@contextmanager
def describe_job(session: SparkSession, job_name: str) -> Iterator[None]:
    """Label the jobs started in this context with `job_name`, and cancel them on an interrupt.

    The description and the tags are thread-local, and are restored on exit.
    """
    tag, context = f"sparkclust {job_name} {uuid.uuid4().hex[:8]}", get_spark_context(session)
    if context is None:
        add_tag, remove_tag = session.addTag, session.removeTag
        cancel_jobs = session.interruptTag
    else:
        add_tag, remove_tag = context.addJobTag, context.removeJobTag
        cancel_jobs = context.cancelJobsWithTag
        previous_description = context.getLocalProperty(_DESCRIPTION_PROPERTY)
        context.setJobDescription(f"sparkclust: {job_name}")
    add_tag(tag)
    try:
        yield
    except BaseException as error:
        # Classic Spark 3.5 converts an interrupt to a Py4JError, and leaves the job running.
        if context is not None or not isinstance(error, Exception):
            with suppress(Exception):  # A failure to cancel must not mask `error`.
                cancel_jobs(tag)
        raise
    finally:
        remove_tag(tag)
        if context is not None:
            context.setLocalProperty(_DESCRIPTION_PROPERTY, previous_description)
