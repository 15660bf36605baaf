"""One table of a results directory: immutable Parquet parts, each named by a hash of its bytes.

Parts are rewritten by writing the new part first, with a list of those that it replaces, and then
deleting them. A crash in between leaves both; readers skip the listed parts, and the next writer deletes them.
"""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.location import Location, map_paths
from narxsweep.sweep.storage.schema import cast_to_schema, unify_schemas

MAX_READ_ATTEMPTS = 20
SMALL_PART_ROWS = 20_000  # parts with fewer rows are compacted
COMPACTED_PART_ROWS = 100_000
_REPLACES = "narxsweep.replaces"


class Part(NamedTuple):
    """A verified file. `content` is kept for an object in S3, so that it is downloaded once."""

    path: Location
    schema: pa.Schema
    n_rows: int
    content: bytes | None = None

    @property
    def kind(self) -> str:
        """`part` for rows that are final, or `failed` for rows that a retry may replace."""
        return self.path.name.partition("-")[0]

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        present_columns = None if columns is None else [name for name in columns if name in self.schema.names]
        if isinstance(self.path, Path):
            source: Path | pa.BufferReader = self.path.absolute()  # Arrow takes a relative a:b for a URI
        else:
            source = pa.BufferReader(self.content or self.path.read_bytes())
        with pq.ParquetFile(source) as file:
            return file.read(present_columns, use_threads=False).replace_schema_metadata()


class Listing(NamedTuple):
    parts: list[Part]
    replaced: list[Location]
    damaged: list[Location]


def list_parts(directory: Location) -> Listing:
    """List and verify every part. Raise FileNotFoundError if a writer removes one concurrently."""
    paths, replaced = list_part_paths(directory), set[str]()

    def verify(path: Location) -> Part | None:
        content = path.read_bytes()
        if not re.fullmatch(rf"(part|failed)-{_hash_content(content)}", path.stem):
            return None
        metadata = pq.read_metadata(pa.BufferReader(content))
        replaced.update(json.loads(metadata.metadata.get(_REPLACES.encode(), "[]")))
        kept_content = None if isinstance(path, Path) else content
        return Part(path, metadata.schema.to_arrow_schema(), metadata.num_rows, kept_content)

    parts = dict(zip(paths, map_paths(verify, paths), strict=True))
    if set(paths) - set(list_part_paths(directory)):
        raise FileNotFoundError(str(directory))
    return Listing(
        [part for path, part in parts.items() if part and path.name not in replaced],
        [path for path, part in parts.items() if part and path.name in replaced],
        [path for path, part in parts.items() if not part],
    )


def list_part_paths(directory: Location) -> list[Location]:
    return sorted(directory.glob("[!.]*.parquet"), key=lambda path: path.name)


def read_with_retry[Read](directory: Location, read: Callable[[], Read]) -> Read:
    """Call `read`, and retry if a writer has removed a part concurrently."""
    for attempt in range(MAX_READ_ATTEMPTS):
        try:
            return read()
        except FileNotFoundError:
            pass
        except PermissionError:  # on Windows, while a file is being deleted or replaced
            if attempt == MAX_READ_ATTEMPTS - 1:
                raise
        time.sleep(0.02 * attempt)
    raise NarxsweepError(f"{directory} kept changing while it was read. Try again.")


def read_parts(parts: Sequence[Part], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    target_schema = schema if columns is None else pa.schema([schema.field(name) for name in columns])
    return pa.concat_tables(
        [target_schema.empty_table(), *(cast_to_schema(part.read(columns), target_schema) for part in parts)]
    )


class PartWriter:
    """Appends to a table whose directory this process has locked. All parts have the same unified schema."""

    def __init__(self, directory: Location, schema: pa.Schema, write_file: Callable[[Location, bytes], None]) -> None:
        self.directory, self._write_file = directory, write_file
        self.parts, self._replaced, self.damaged = list_parts(directory)
        self.schema = unify_schemas([schema, *(part.schema for part in self.parts)])

    def synchronise(self) -> None:
        """Complete a rewrite that a crash interrupted, and give every part the same columns."""
        self.delete_replaced()
        for part in [part for part in self.parts if not _have_same_columns(part.schema, self.schema)]:
            self.rewrite([part])

    def add_columns(self, schema: pa.Schema) -> None:
        """Add any columns of `schema` that the table lacks to every part."""
        if set(schema.names) - set(self.schema.names):
            self.schema = unify_schemas([self.schema, schema])
            self.synchronise()

    def add(self, table: pa.Table, kind: str = "part", replaces: Sequence[Part] = ()) -> None:
        if len(table):
            sink = pa.BufferOutputStream()
            with pq.ParquetWriter(sink, self.schema, compression="zstd") as writer:
                writer.write_table(cast_to_schema(table, self.schema))
                # The random tag keeps a later part of the same rows from taking a name that was replaced.
                names = json.dumps([path.name for path in (*self._replaced, *(part.path for part in replaces))])
                writer.add_key_value_metadata({_REPLACES: names, "narxsweep.tag": uuid4().hex})
            content = sink.getvalue().to_pybytes()
            path = self.directory / f"{kind}-{_hash_content(content)}.parquet"
            self._write_file(path, content)
            is_read_again = not isinstance(path, Path) and len(table) < SMALL_PART_ROWS  # by `compact`
            self.parts.append(Part(path, self.schema, len(table), content if is_read_again else None))
        for part in replaces:
            self._replaced.append(part.path)
            self.parts.remove(part)
        self.delete_replaced()

    def delete_replaced(self) -> None:
        """Delete the replaced parts. One that is open on Windows cannot be deleted, and stays on the list."""

        def delete(path: Location) -> None:
            with suppress(PermissionError):
                path.unlink(missing_ok=True)
                self._replaced.remove(path)

        map_paths(delete, list(self._replaced))

    def rewrite(self, parts: Sequence[Part], transform: Callable[[pa.Table], pa.Table] = lambda table: table) -> None:
        if parts:
            self.add(transform(read_parts(parts, self.schema)), parts[0].kind, replaces=parts)

    def select_parts(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]

    def compact(self, max_small_parts: int) -> None:
        """Merge the small parts, if there are more than `max_small_parts`."""
        small = [part for part in self.select_parts("part") if part.n_rows < SMALL_PART_ROWS]
        if len(small) > max_small_parts:
            for group in _group_parts(small):
                self.rewrite(group)


def _group_parts(parts: list[Part]) -> Iterator[list[Part]]:
    start = rows = 0
    for end, part in enumerate(parts, 1):
        rows += part.n_rows
        if rows >= COMPACTED_PART_ROWS or end == len(parts):
            yield parts[start:end]
            start, rows = end, 0


def _have_same_columns(a: pa.Schema, b: pa.Schema) -> bool:
    return a.names == b.names and a.types == b.types


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
