"""Published files: found in the user's data directory, or downloaded once and verified."""

import hashlib
import logging
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from narxsweep.errors import NarxsweepError
from narxsweep.utils.atomic_files import write_atomically

DIRECTORY_VARIABLE = "NARXSWEEP_DATA"
OFFLINE_VARIABLE = "NARXSWEEP_OFFLINE"  # if it is set, nothing is downloaded
TIMEOUT = 30.0  # connect and read timeout, in seconds


class PublishedFile(NamedTuple):
    """A file at a URL. `saved_as` replaces a generic file name such as data.txt."""

    url: str
    sha256: str
    saved_as: str | None = None

    @property
    def name(self) -> str:
        return self.saved_as or self.url.rpartition("/")[2]

    @property
    def source(self) -> str:
        return self.url


class ArchiveMember(NamedTuple):
    """A file at a path inside a published tar archive."""

    archive: PublishedFile
    path: str
    sha256: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def source(self) -> str:
        return f"{self.path} in {self.archive.url}"


def fetch_file(file: PublishedFile | ArchiveMember) -> Path:
    """Return the path of a verified copy of `file`. Download it if the user's directory and the cache lack it."""
    cache = Path(platformdirs.user_cache_dir("narxsweep")) / "data"
    directories = [
        Path(directory).expanduser() for directory in (os.environ.get(DIRECTORY_VARIABLE), cache) if directory
    ]
    path = next(
        (directory / file.name for directory in directories if (directory / file.name).is_file()), cache / file.name
    )
    if not path.is_file():
        if os.environ.get(OFFLINE_VARIABLE):
            raise NarxsweepError(
                f"{file.name} is not in {directories[0]}, and downloads are off. It is at {file.source}."
            )
        try:
            if isinstance(file, ArchiveMember):
                _extract_member(file, path)
            else:
                _download_file(file, path)
        except (OSError, ValueError) as error:
            cause = "the response has another SHA-256" if type(error) is ValueError else type(error).__name__
            raise NarxsweepError(
                f"Could not download {file.name} ({cause}). Get it from {file.source} and put it in {directories[0]}, "
                f"or in any directory that {DIRECTORY_VARIABLE} names, under the name {file.name}."
            ) from None
    if hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
        raise NarxsweepError(f"{path} is not the published file: its SHA-256 differs. Replace it with {file.source}.")
    return path


def _download_file(file: PublishedFile, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
    pooch.retrieve(file.url, f"sha256:{file.sha256}", fname=path.name, path=path.parent, downloader=downloader)


def _extract_member(member: ArchiveMember, path: Path) -> None:
    with tarfile.open(fetch_file(member.archive)) as archive:
        content = archive.extractfile(member.path)
        assert content is not None, "the catalogue names only regular files"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.read())
