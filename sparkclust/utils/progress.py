"""A progress bar for long operations on the driver, in a terminal or a notebook.

The state is in context variables, so no object that is sent to Spark's workers refers to a bar.
"""

import logging
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger("sparkclust")

DELAY_SECONDS = 1.5
_REFRESH_SECONDS = 0.2
_BAR_FORMAT = "{desc}: |{bar:20}| {n_fmt}/{total_fmt} steps, {elapsed}"

_is_enabled = ContextVar("is_enabled", default=True)
_current_bar: ContextVar["_ProgressBar | None"] = ContextVar("current_bar", default=None)


@contextmanager
def show_progress(description: str, step_count: int = 1) -> Iterator[None]:
    """Show a bar of `step_count` steps after `DELAY_SECONDS`, and erase it on exit.

    `description` names the first step, and `start_step` starts each of the others.
    """
    if not (_is_enabled.get() and _is_interactive()):
        yield
        return
    bar = _ProgressBar(description, step_count)
    token = _current_bar.set(bar)
    log.addFilter(bar.clear_for_record)
    try:
        bar.start()
        yield
    finally:
        _current_bar.reset(token)
        log.removeFilter(bar.clear_for_record)
        bar.is_finished.set()
        bar.join()


@contextmanager
def enable_progress(is_enabled: bool) -> Iterator[None]:
    """Make `show_progress` do nothing within the context, unless `is_enabled`."""
    token = _is_enabled.set(is_enabled)
    try:
        yield
    finally:
        _is_enabled.reset(token)


def start_step(description: str) -> None:
    """Complete the current step and start the next. Do nothing outside `show_progress`."""
    if bar := _current_bar.get():
        bar.completed_count += 1
        bar.description = description


def describe_step(description: str) -> None:
    """Replace the description of the current step. Do nothing outside `show_progress`."""
    if bar := _current_bar.get():
        bar.description = description


def _is_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


def _is_interactive() -> bool:
    # tqdm's own check, disable=None, would need the import and would override TQDM_DISABLE.
    return _is_terminal() or "ipykernel.zmqshell" in sys.modules


class _ProgressBar(threading.Thread):
    """Draws from a thread, so that the elapsed time advances during a blocking Spark job."""

    def __init__(self, description: str, step_count: int) -> None:
        super().__init__(name="sparkclust-progress", daemon=True)
        self.description, self.step_count, self.completed_count = description, step_count, 0
        self.is_finished = threading.Event()
        self._tqdm: Any = None
        self._draw_lock = threading.Lock()
        self._next_draw_time = 0.0

    def clear_for_record(self, record: logging.LogRecord) -> bool:
        """A logging filter that erases the bar, and defers redrawing while handlers write."""
        with self._draw_lock:
            self._next_draw_time = time.monotonic() + _REFRESH_SECONDS
            if self._tqdm is not None:
                self._tqdm.clear()
        return True

    def run(self) -> None:
        start_time = time.time()
        if self.is_finished.wait(DELAY_SECONDS):
            return
        # In a notebook without ipywidgets, tqdm warns and then draws a text bar.
        warnings.filterwarnings("ignore", "IProgress not found", module="tqdm")
        from tqdm.auto import tqdm

        while not self.is_finished.is_set():
            with self._draw_lock:
                if time.monotonic() >= self._next_draw_time:
                    if self._tqdm is None:
                        self._tqdm = tqdm(
                            desc=self.description,
                            total=self.step_count,
                            initial=self.completed_count,
                            leave=False,
                            dynamic_ncols=True,
                            bar_format=_BAR_FORMAT,
                        )
                    self._tqdm.n, self._tqdm.start_t = self.completed_count, start_time
                    self._tqdm.set_description_str(self.description)
                    if _is_terminal() and not self._tqdm.disable:
                        # Other output, such as Spark's warnings, then overwrites the bar.
                        print(end="\r", file=self._tqdm.fp, flush=True)
            self.is_finished.wait(_REFRESH_SECONDS)
        if self._tqdm is not None:
            self._tqdm.n = self.step_count  # A notebook keeps an incomplete bar.
            self._tqdm.close()
