"""A connection to some Dask workers."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
import dask
import polars as pl
from distributed import Client, KilledWorker, LocalCluster, Security
from distributed.comm import normalize_address, resolve_address

from casewise.casebase import CaseBase
from casewise.cluster import detecting
from casewise.compiling import limited_to, spreading, thread_count
from casewise.errors import CasewiseError
from casewise.tables import ReadOptions
from casewise.tables.reading import Paths

_PATIENCE, _KEPT = 30, 8
_NO_CERTIFICATE = (
    "TLS needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and the same ending in CLIENT__CERT and "
    "CLIENT__KEY."
)
_LOCAL: dict[str, list[str]] = {
    f"distributed.{part}.http.routes": [] for part in ("scheduler", "worker")
}


def _run(work: Callable[[Any], Any], item: Any) -> Any:
    with limited_to(1):
        return work(item)


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client, self._lock = client, threading.Lock()
        self._sent: dict[Any, Any] = {}
        self.count = sum(client.nthreads().values())
        """Of its workers' threads."""

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`work` travels once, however often it is used. The scheduler keeps it against a loss."""
        with self._lock:
            if work not in self._sent:
                self._sent = dict(list(self._sent.items())[-_KEPT:])
                self._sent[work] = self.client.submit(
                    cloudpickle.loads, cloudpickle.dumps(work), pure=False
                )
            sent = self._sent[work]
        return self.client.gather(self.client.map(_run, [sent] * len(items), items, pure=False))

    def detect(
        self,
        base: CaseBase,
        paths: Paths,
        *,
        all_columns: bool = False,
        options: ReadOptions | None = None,
    ) -> Iterator[pl.DataFrame]:
        """What one `base.stream()` would give for these files, in order. A file is one task."""
        return detecting.detect(
            self.client, self.count, base, paths, all_columns, options or ReadOptions()
        )


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Within this, feature selection and genetic search run on the workers too.

    "local" starts a worker for each core. Its ports take only a key that is made for the occasion.
    """
    with ExitStack() as stack:
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})
        )
        target: Any = address
        if address.casefold() == "local":
            stack.enter_context(dask.config.set(_LOCAL))
            target = stack.enter_context(
                LocalCluster(
                    n_workers=thread_count(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    security=True,
                    memory_limit=0,
                    silence_logs=logging.ERROR,
                    env={"POLARS_MAX_THREADS": "1"},
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                )
            )
        try:
            if isinstance(target, str):
                resolve_address(normalize_address(target))
                if target.startswith("tls:") and not Security().tls_client_cert:
                    raise ValueError(_NO_CERTIFICATE)
            client = stack.enter_context(Client(target, timeout=10, set_as_default=False))
            client.wait_for_workers(1, _PATIENCE)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise CasewiseError(f"Cannot use the cluster at {address}: {error}") from None
        stack.enter_context(spreading(cluster := Cluster(client)))
        try:
            yield cluster
        except KilledWorker:
            raise CasewiseError(
                "Several workers died on one task, most likely for want of memory."
            ) from None
        except CancelledError:
            raise CasewiseError(f"The connection to {address} was lost.") from None
