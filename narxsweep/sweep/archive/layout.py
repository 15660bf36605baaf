"""The layout of an archive, and its extraction."""

import json
import re
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from narxsweep.errors import NarxsweepError
from narxsweep.utils.generated_files import check_empty_directory

FORMAT_VERSION = 1
INDEX, CONFIG, RESULTS, FILES = "archive.json", "config.yaml", "results", "files"
MAX_GIGABYTES = 4.0
MAX_MEMBERS = 100_000


def get_member_name(original_path: str) -> str:
    """Return the member for an absolute path of any operating system. Relative paths between files are preserved."""
    return "/".join([FILES, *(part for part in re.split(r"[\\/:]", original_path) if part.strip(". "))])


def extract_archive(path: Path, directory: Path, max_gigabytes: float) -> dict[str, Any]:
    """Extract the archive into `directory`, which must be new or empty, and return its index."""
    check_empty_directory(directory)
    try:
        with ZipFile(path) as archive:
            _check_members(path, archive, max_gigabytes)
            archive.extractall(directory)  # creates no links, and reads no more than each member's declared size
        index: dict[str, Any] = json.loads((directory / INDEX).read_bytes())
        if index["format_version"] > FORMAT_VERSION:
            raise NarxsweepError(f"{path} has format version {index['format_version']}; upgrade narxsweep to open it.")
    except NarxsweepError:
        raise
    except (BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise NarxsweepError(f"{path} is damaged, or is not an archive of narxsweep: {error}") from None
    return index


def _check_members(path: Path, archive: ZipFile, max_gigabytes: float) -> None:
    members = archive.infolist()
    if INDEX not in archive.namelist():
        raise NarxsweepError(f"{path} is not an archive of narxsweep: it has no {INDEX}.")
    if len(members) > MAX_MEMBERS:
        raise NarxsweepError(f"{path} has {len(members):,} files; the limit is {MAX_MEMBERS:,}.")
    if (gigabytes := sum(member.file_size for member in members) / 1e9) > max_gigabytes:
        raise NarxsweepError(
            f"{path} unpacks to {gigabytes:.3g} GB; the limit is {max_gigabytes:g} GB. --max-size raises it."
        )
    for member in members:
        if re.search(r"^/|[\\:]|(^|/)\.\.(/|$)", member.filename):
            raise NarxsweepError(f"{path} is refused: its member {member.filename!r} is outside the archive.")
