"""Paths in an S3 bucket, with the methods of `pathlib.Path` that a results directory needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

from narxsweep.errors import NarxsweepError

MAX_REQUEST_ATTEMPTS = 5  # with exponential backoff, for up to 15 seconds
CONNECT_TIMEOUT, REQUEST_TIMEOUT = 3.0, 10.0  # seconds


@dataclass(frozen=True, order=True)
class S3Path:
    """An object or a prefix. The first part of `key` is the bucket."""

    key: PurePosixPath

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> S3Path:
        return S3Path(self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    def resolve(self) -> S3Path:
        return self

    def is_file(self) -> bool:
        with self._connect() as client:
            return bool(client.get_file_info(str(self.key)).is_file)

    def stat(self) -> SimpleNamespace:
        with self._connect() as client:
            if not (info := client.get_file_info(str(self.key))).is_file:
                raise FileNotFoundError(str(self))
        return SimpleNamespace(st_mtime=info.mtime.timestamp())

    def list_modification_times(self) -> dict[S3Path, float]:
        """Return each object directly under this prefix, with its modification time by the server's clock."""
        from pyarrow.fs import FileSelector

        with self._connect() as client:
            infos = client.get_file_info(FileSelector(str(self.key), allow_not_found=True))
        return {self / info.base_name: info.mtime.timestamp() for info in infos if info.is_file}

    def glob(self, pattern: str) -> Iterator[S3Path]:
        """Yield the objects directly under this prefix whose names match `pattern`."""
        return (path for path in self.list_modification_times() if fnmatchcase(path.name, pattern))

    def read_bytes(self) -> bytes:
        with self._connect() as client:
            try:
                with client.open_input_file(str(self.key)) as file:
                    return bytes(file.read())
            except OSError:
                self.stat()  # raises FileNotFoundError if a writer deleted the object between the two requests
                raise

    def write_bytes(self, content: bytes) -> None:
        """Store the object. S3 shows it whole or not at all."""
        with self._connect("write to") as client, client.open_output_stream(str(self.key), None) as stream:
            stream.write(content)

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            with self._connect("delete") as client:
                client.delete_file(str(self.key))
        except FileNotFoundError:
            if not missing_ok:
                raise

    @contextmanager
    def _connect(self, action: str = "read") -> Iterator[Any]:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        try:
            yield _create_client(endpoint, os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"))
        except OSError as error:
            if isinstance(error, FileNotFoundError) and action != "write to":
                raise
            raise NarxsweepError(f"Cannot {action} {self}: {error}") from None


@cache
def _create_client(endpoint: str | None, region: str | None) -> Any:
    """Create a client with the credentials of the AWS environment variables or configuration files."""
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # or it would query the cloud's metadata address
    from pyarrow import fs

    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        connect_timeout=CONNECT_TIMEOUT,
        request_timeout=REQUEST_TIMEOUT,
        retry_strategy=fs.AwsStandardS3RetryStrategy(MAX_REQUEST_ATTEMPTS),
        allow_delayed_open=True,  # a small object then takes one request
        background_writes=False,
    )
