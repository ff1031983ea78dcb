"""``parzen.kde`` on Dask arrays and data frames. Work goes to the partitions, and only summaries come back."""

from parzen._dask.fit import dask_kde

__all__ = ["dask_kde"]
