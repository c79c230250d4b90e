"""Writing JSON documents whose long arrays are never held in memory."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .files import PathLike, write_text_chunks


def encode_json_chunks(
    document: Mapping[str, Any], separators: tuple[str, str] = (', ', ': ')
) -> Iterator[str]:
    """Yield the text of ``json.dumps`` in parts. A top-level iterator is encoded as an array."""
    encode, (comma, colon) = json.JSONEncoder(separators=separators).encode, separators
    yield '{'
    for key_index, (key, value) in enumerate(document.items()):
        yield comma * (key_index > 0) + encode(key) + colon
        if isinstance(value, Iterator):
            yield '['
            yield from (comma * (index > 0) + encode(item) for index, item in enumerate(value))
            yield ']'
        else:
            yield encode(value)
    yield '}'


def write_json(path: PathLike, document: Mapping[str, Any]) -> None:
    """Write the output of ``encode_json_chunks`` atomically."""
    write_text_chunks(path, encode_json_chunks(document))
