"""Atomic writes and content hashes."""

import hashlib
import os
import platform
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ..errors import ImageDecodeError

PathLike = str | os.PathLike[str]
MANIFEST_NAME = 'wsod.json'  # Marks an output directory of the wsod command.
_HOST_ID = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_swept_directories: set[Path] = set()
_DIGEST_BYTES = 16
_file_digests: dict[bytes, bytes] = {}  # Hashed keys take a third of the memory of paths.


def remove_stale_temp_files(directory: Path) -> None:
    """Delete the temporary files in ``directory`` whose writer, on this host, no longer runs."""
    for path in directory.glob(f'.{_HOST_ID}-*-*.part'):
        process_id = path.name.split('-')[1]
        if process_id.isdigit() and not psutil.pid_exists(int(process_id)):
            with suppress(OSError):
                path.unlink()


@contextmanager
def atomic_write_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that is renamed to ``path`` if the block succeeds.

    A process's first write to a directory removes what killed writers left there.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent not in _swept_directories:
        _swept_directories.add(path.parent)
        remove_stale_temp_files(path.parent)
    temp_path = path.with_name(f'.{_HOST_ID}-{os.getpid()}-{uuid.uuid4().hex}.part')
    try:
        yield temp_path
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def write_file(path: PathLike, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8, atomically."""
    with atomic_write_path(path) as temp_path:
        temp_path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_text_chunks(path: PathLike, chunks: Iterable[str]) -> None:
    """Write text as UTF-8, atomically, without joining its parts in memory."""
    with atomic_write_path(path) as temp_path, temp_path.open('wb') as file:
        file.writelines(chunk.encode() for chunk in chunks)


def compute_file_digest(path: PathLike) -> str:
    """Return a hash of the file's content, memoized by its inode, size and change time."""
    try:
        status = os.stat(path)
        version = f'{os.fspath(path)} {status.st_ino} {status.st_size} {status.st_ctime_ns}'
        key = hashlib.sha256(os.fsencode(version)).digest()[:_DIGEST_BYTES]
        if key not in _file_digests:
            _file_digests[key] = hashlib.sha256(Path(path).read_bytes()).digest()[:_DIGEST_BYTES]
        return _file_digests[key].hex()
    except OSError as error:
        raise ImageDecodeError(f'{path} cannot be read: {error.strerror}') from error
