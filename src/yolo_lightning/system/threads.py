"""Reading and writing in threads, beside the work on what is read."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

MAX_ITEMS, MAX_BYTES = 8, 50e6  # of a batch. Three are in memory at a time


def batches_ahead[T](
    items: Iterable[T], bytes_of: Callable[[T], int]
) -> Generator[list[T], None, None]:
    """Each batch is read while the caller has the one before. An error comes after its items."""
    remaining = iter(items)

    def take() -> tuple[list[T], Exception | None]:
        batch: list[T] = []
        try:
            while len(batch) < MAX_ITEMS and sum(map(bytes_of, batch)) < MAX_BYTES:
                batch.append(next(remaining))
        except Exception as ending:
            return batch, ending
        return batch, None

    with ThreadPoolExecutor(1) as pool:
        batch, ending = take()
        while not ending:
            coming = pool.submit(take)
            yield batch
            batch, ending = coming.result()
    if batch:
        yield batch
    if not isinstance(ending, StopIteration):
        raise ending


class Background:
    """One job at a time. Its error is raised by the next `run`, or by `close`."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(1)
        self.job: Future[Any] | None = None

    def run(self, work: Callable[..., object], *arguments: object) -> None:
        self._wait()
        self.job = self.pool.submit(work, *arguments)

    def close(self) -> None:
        with self.pool:
            self._wait()

    def _wait(self) -> None:
        job, self.job = self.job, None
        if job:
            job.result()
