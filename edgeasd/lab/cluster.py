"""Running one job for each machine: on this computer's cores, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from edgeasd.errors import EdgeasdError

CONNECT_S = 10

J = TypeVar("J")
R = TypeVar("R")


@dataclass(frozen=True)
class Workers:
    processes: int | None = None
    """None is one for each core."""
    dask: str | None = None
    """The address of a scheduler. Its workers need edgeasd, and the data set at the same path."""

    def map(
        self, work: Callable[[J], R], jobs: Sequence[J], progress: Callable[[float], None]
    ) -> Iterator[R]:
        """The results, in the order of the jobs."""
        import joblib

        with ExitStack() as stack:
            if self.dask:
                stack.enter_context(_client(self.dask))
                stack.enter_context(joblib.parallel_config(backend="dask"))
            processes = -1 if self.dask else min(self.processes or joblib.cpu_count(), len(jobs) or 1)
            parallel = joblib.Parallel(processes, batch_size=1, return_as="generator")
            for done, result in enumerate(parallel(map(joblib.delayed(work), jobs)), 1):
                progress(done / len(jobs))
                yield result


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise EdgeasdError(
            'a cluster needs Dask. In the edgeasd checkout, run: pip install ".[dask]"'
        ) from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        return Client(address, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise EdgeasdError(f"{address}: no Dask scheduler answers there ({error})") from error
