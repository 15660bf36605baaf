"""The settings of the group `executor`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from narxsweep.utils.settings import Count


@dataclass(frozen=True, kw_only=True)
class ExecutorSettings:
    """Where the runs are computed.

    Parameters
    ----------
    address : str or None, default None
        A Ray cluster to join, as HOST:PORT. The default is `RAY_ADDRESS`, or else a private Ray on this machine.
    workers : int or None, default None
        Maximum number of concurrent batches. The default is every CPU that Ray can use.
    time_limit : float or None, default None
        Timeout in seconds, after which a run is stopped and stored as failed. By default there is none.
    """

    address: str | None = None
    workers: Count | None = None
    time_limit: Annotated[float, Gt(0), Le(10**7)] | None = None
