"""``wsod.json``: the job that wrote an output directory, and the hash of each file it wrote."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import InputError
from ..utils.files import PathLike, write_text_chunks
from ..utils.sequences import PackedMapping

FORMAT_VERSION = 2
CORRECTIONS_NAME = 'corrections.json'
_CHUNK_BYTES = 1 << 20


@dataclass
class Manifest:
    """The record of one job.

    Attributes:
        command: The subcommand that ran.
        job: A digest of everything that the results depend on. Empty until a job has completed.
        data: A digest of the class names and image paths, which give the exports their meaning.
        arguments: The keyword arguments that repeat the job.
        files: The SHA-256 of each file written, by relative POSIX path. Empty in format 1.
        format: The manifest's format version.
    """

    command: str
    job: str = ''
    data: str = ''
    arguments: dict[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    format: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        write_text_chunks(path, self._encode_chunks())

    def _encode_chunks(self) -> Iterator[str]:
        # The json module would need ``files`` unpacked into one dict.
        header = {name: value for name, value in vars(self).items() if name != 'files'}
        yield json.dumps(header, indent=1).removesuffix('\n}') + ',\n "files": {'
        for index, (name, digest) in enumerate(self.files.items()):
            yield f'{"," * (index > 0)}\n  {json.dumps(name)}: {json.dumps(digest)}'
        yield '\n }\n}'


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest at ``path``, or None if there is no such file."""
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if content['format'] > FORMAT_VERSION:
            raise InputError(
                f'{path} has format {content["format"]}, and this version of wsod reads formats '
                f'up to {FORMAT_VERSION}. Upgrade wsod_plugin.'
            )
        manifest = Manifest(**content)
        for name in manifest.files.keys():  # noqa: SIM118 - also rejects a list.
            parts = PurePosixPath(name).parts
            if Path(name).anchor or '..' in parts or parts in ((), (CORRECTIONS_NAME,)):
                raise ValueError(f'it lists the file {name!r}')
        manifest.files = PackedMapping(manifest.files.__getitem__, manifest.files)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f'{path} is not a valid wsod manifest ({error!r}). Choose another output directory.'
        ) from error
    return manifest


def compute_json_digest(value: object) -> str:
    """Return the SHA-256 of ``value`` serialized as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_file(path: PathLike) -> str | None:
    """Return the SHA-256 of a file's current content in constant memory, or None if unreadable."""
    digest = hashlib.sha256()
    try:
        with open(path, 'rb') as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    except OSError:
        return None
    return digest.hexdigest()
