"""Where a results directory is: on a file system, or in an S3 bucket."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.s3 import S3Path

type Location = Path | S3Path

MAX_CONCURRENT_REQUESTS = 16


def parse_directory(location: object) -> Location:
    """Return `location` as a local or an S3 path. Raise NarxsweepError for any other URL."""
    # A Path has collapsed the two slashes of a URL into one. A single letter is a Windows drive.
    text = location.as_posix() if isinstance(location, Path) else str(location)
    if not (url := re.match(r"([A-Za-z][\w+.-]+):/" + "/" * (not isinstance(location, Path)) + "(.*)", text)):
        return Path(str(location)).expanduser()
    if url[1].lower() != "s3":
        raise NarxsweepError(f"A results directory must be a path or s3://BUCKET/PREFIX; {url[1]}:// is not supported.")
    if not re.fullmatch(r"[\w.-]+(/[^@?]*)?", url[2]) or ".." in PurePosixPath(url[2]).parts:
        raise NarxsweepError(  # the URL is not quoted, since it may hold a secret
            "An S3 results directory has the form s3://BUCKET/PREFIX, with no '@', '?' or '..'. Give credentials and "
            "the server in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    return S3Path(PurePosixPath(url[2]))


def map_paths[Value](function: Callable[[Location], Value], paths: Sequence[Location]) -> list[Value]:
    """Call `function` on each path. Requests to S3 run concurrently, which hides their latency."""
    if len(paths) < 2 or isinstance(paths[0], Path):
        return list(map(function, paths))
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
        return list(pool.map(function, paths))
