"""The content-addressed store for proposals, cuts, features and masks."""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..errors import InputError
from .cache_directory import get_cache_root
from .files import write_file

Entry = dict[str, Tensor]
_CHECKSUM_KEY = 'crc32'


class Cache:
    """The tensors that one computation returns, in one file per input.

    Entries are written atomically, so any number of processes can share the store. An entry's
    checksum is verified the first time that this object reads it.

    Args:
        kind: One of ``CACHE_KINDS``.
        settings: Everything but the input that the result depends on, as JSON data.
    """

    def __init__(self, kind: str, settings: object) -> None:
        text = json.dumps(settings, sort_keys=True)
        self.directory = get_cache_root() / kind / hashlib.sha256(text.encode()).hexdigest()[:16]
        self._verified_keys: set[str] = set()

    def get_path(self, key: str) -> Path:
        return self.directory / key[:2] / f'{key}.safetensors'

    def __contains__(self, key: str) -> bool:
        return self.get_path(key).exists()

    def load(self, key: str) -> Entry | None:
        """Return the stored entry, or None if it is missing or corrupt."""
        try:
            # load_file is slower for files of this size, and leaks memory with each call.
            entry = safetensors.torch.load(self.get_path(key).read_bytes())
            checksum = int(entry.pop(_CHECKSUM_KEY))
        except (OSError, RuntimeError, ValueError, KeyError, safetensors.SafetensorError):
            return None
        if key not in self._verified_keys and checksum != compute_checksum(entry):
            return None
        self._verified_keys.add(key)
        return entry

    def store(self, key: str, entry: Entry) -> Entry:
        """Write ``entry``, and return it as ``load`` would."""
        entry = {name: tensor.cpu().contiguous() for name, tensor in entry.items()}
        checksum = torch.tensor(compute_checksum(entry))
        try:
            write_file(
                self.get_path(key), safetensors.torch.save({**entry, _CHECKSUM_KEY: checksum})
            )
        except OSError as error:
            raise InputError(f'Cannot write to the cache: {error}. {_get_advice()}') from error
        return entry

    def fetch(self, key: str, compute: Callable[[], Entry]) -> Entry:
        """Return the stored entry. One that is missing or corrupt is computed and stored."""
        entry = self.load(key)
        return self.store(key, compute()) if entry is None else entry

    def require_space(self, num_bytes: int) -> None:
        """Raise ``InputError`` if the cache's disk has less than ``num_bytes`` free."""
        self.directory.mkdir(parents=True, exist_ok=True)
        num_free_bytes = shutil.disk_usage(self.directory).free
        if num_bytes > num_free_bytes:
            raise InputError(
                f'The cache needs {num_bytes / 1e9:.1f} GB more, and its disk has '
                f'{num_free_bytes / 1e9:.1f} GB free. {_get_advice()}'
            )


def compute_checksum(entry: Entry) -> int:
    """Return the CRC-32 of the names, types, shapes and values of tensors on the CPU."""
    checksum = 0
    for name, tensor in sorted(entry.items()):
        checksum = zlib.crc32(f'{name} {tensor.dtype} {tuple(tensor.shape)}'.encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _get_advice() -> str:
    return (
        f'It is in {get_cache_root()}. Set WSOD_CACHE to another directory, or run '
        '`wsod cache --clear`.'
    )
