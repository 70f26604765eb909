"""A thread pool for the driver. Kernels release the GIL, so threads use every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on one thread for each core, or on NUMBA_NUM_THREADS threads.

    `items` is consumed in the calling thread, at most three items a thread ahead of the results.
    """
    items = iter(items)
    first_items = list(islice(items, 2))  # A single item needs no pool.
    thread_count = numba.config.NUMBA_NUM_THREADS if len(first_items) > 1 else 1
    items = chain(iter(first_items), items)
    del first_items  # The exhausted iterator then releases them.
    if thread_count == 1:
        yield from map(function, items)
        return
    # A short queue bounds the results in memory, and the delay before an interrupt takes effect.
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (pending[0].done() or len(pending) > 3 * thread_count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
