"""Packed records and lazy collections, with which a job holds little memory per image."""

import bisect
import functools
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

Element = TypeVar('Element')
_BLOCK_SIZE = 128
_DICTIONARY_BYTES = 4096


class RecordPacker:
    """Compresses similar records, for this process's memory. Never write them to a file.

    The first record becomes zlib's preset dictionary, so that field names, type names and
    directories take almost no space in the others. It is thread-safe.
    """

    def __init__(self) -> None:
        self._dictionaries: list[bytes] = []  # Racing threads may append several; one is used.

    def pack(self, record: object) -> bytes:
        pickled = pickle.dumps(record)
        if not self._dictionaries:
            self._dictionaries.append(pickled[:_DICTIONARY_BYTES])
        compressor = zlib.compressobj(level=1, zdict=self._dictionaries[0])
        return compressor.compress(pickled) + compressor.flush()

    def unpack(self, packed: bytes) -> Any:
        """Return a new copy of the record that ``pack`` was given."""
        return pickle.loads(zlib.decompressobj(zdict=self._dictionaries[0]).decompress(packed))


class MappedSequence(Sequence[Element]):
    """A read-only view whose element ``i`` is ``function(inputs[i])``. It caches nothing."""

    def __init__(self, function: Callable[[Any], Element], inputs: Sequence[Any]) -> None:
        self._function, self._inputs = function, inputs

    def __len__(self) -> int:
        return len(self._inputs)

    @overload
    def __getitem__(self, index: int) -> Element: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Element]: ...
    def __getitem__(self, index: int | slice) -> Element | Sequence[Element]:
        if isinstance(index, slice):
            return MappedSequence(self._function, self._inputs[index])
        return self._function(self._inputs[index])

    def __iter__(self) -> Iterator[Element]:
        # The inherited iterator would end silently on an IndexError inside ``function``.
        return map(self._function, self._inputs)


class PackedMapping(Mapping[str, Element]):
    """A read-only mapping from distinct ``keys`` to ``function(key)``, in compressed blocks.

    It iterates in sorted order. Lookups are fastest in that order, since it keeps the block that
    it unpacked last.
    """

    def __init__(self, function: Callable[[str], Element], keys: Iterable[str]) -> None:
        keys, packer = sorted(keys), RecordPacker()
        self._length, self._first_keys = len(keys), keys[::_BLOCK_SIZE]
        self._blocks = [
            packer.pack({key: function(key) for key in keys[start : start + _BLOCK_SIZE]})
            for start in range(0, len(keys), _BLOCK_SIZE)
        ]
        self._unpack_block = functools.lru_cache(maxsize=1)(packer.unpack)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: str) -> Element:
        if not (block_count := bisect.bisect(self._first_keys, key)):
            raise KeyError(key)
        return self._unpack_block(self._blocks[block_count - 1])[key]

    def __iter__(self) -> Iterator[str]:
        return (key for block in self._blocks for key in self._unpack_block(block))
