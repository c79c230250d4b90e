"""Opening every image before the long work, so that a corrupt one cannot interrupt it."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from ..errors import InputError, format_error_list
from ..utils.cache_directory import get_cache_root
from ..utils.files import write_file
from ..utils.images import ImageHeader, check_image
from ..utils.parallel import thread_map

_CACHE_DIRECTORY_NAME = f'{2:016x}'  # A version: increment it when check_image's results change.


def check_images(
    paths: Sequence[Path], is_quick: bool = False
) -> tuple[dict[Path, ImageHeader], list[str]]:
    """Return the headers of the decodable images, and an error message for each other image.

    Args:
        paths: The image files.
        is_quick: As in ``check_image``. Otherwise the headers are cached until a file changes.
    """

    def try_check(path: Path) -> ImageHeader | str:
        try:
            return check_image(path, is_quick)
        except InputError as error:
            return str(error)

    cache_path = None if is_quick else _get_cache_path(paths)
    rows = _load_headers(cache_path, len(paths)) if cache_path else None
    if rows is None:
        outcomes = thread_map(try_check, paths, 'Checking images')
        if cache_path:
            table = np.array([(0, 0, 0) if isinstance(o, str) else o for o in outcomes], np.int64)
            with contextlib.suppress(OSError):  # Without a cache, the next check is only slower.
                write_file(cache_path, safetensors.numpy.save({'headers': table}))
    else:
        outcomes = [
            ImageHeader(*row) if row[0] else try_check(path)
            for path, row in zip(paths, rows, strict=True)
        ]
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if errors and len(errors) == len(paths):
        raise InputError(format_error_list('None of the images can be read', errors))
    headers = {p: o for p, o in zip(paths, outcomes, strict=True) if not isinstance(o, str)}
    return headers, errors


def _get_cache_path(paths: Sequence[Path]) -> Path:
    """Return a path in the layout of ``utils.cache``, which cannot be imported without torch."""
    state = hashlib.sha256()
    for path in paths:
        status = path.stat() if path.exists() else None
        version = status and (status.st_size, status.st_ctime_ns)
        state.update(os.fsencode(f'{path.absolute()} {version}\n'))
    key = state.hexdigest()
    return get_cache_root() / 'images' / _CACHE_DIRECTORY_NAME / key[:2] / f'{key}.safetensors'


def _load_headers(path: Path, image_count: int) -> list[list[int]] | None:
    try:
        table = safetensors.numpy.load(path.read_bytes())['headers']
    except (OSError, KeyError, safetensors.SafetensorError):
        return None
    is_valid = table.shape == (image_count, 3) and (table[:, 2] > 0).any()
    return table.tolist() if is_valid else None
