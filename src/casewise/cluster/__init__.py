"""Work over many machines, on Dask. It needs the `cluster` extra."""

from casewise.cluster.workers import Cluster, connect

__all__ = ["Cluster", "connect"]
