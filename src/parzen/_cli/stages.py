"""Progress of the work that has no count to show in a bar."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

QUIET_SECONDS = 2.0


@contextmanager
def stage(activity: str) -> Iterator[None]:
    """Say on standard error what the block is doing, if it takes long."""
    timer = threading.Timer(QUIET_SECONDS, click.echo, [f"\rparzen: {activity}..."], {"err": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
