"""Proposal files that other programs wrote. ``docs/proposals.md`` lists the formats."""

import pickle
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import scipy.io

from ..errors import InputError, format_error_list
from ..utils.limits import MAX_PROPOSALS
from .safe_pickle import load_pickle

_PARSE_ERRORS = (
    OSError,
    MemoryError,
    OverflowError,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    NotImplementedError,
    pickle.UnpicklingError,
    scipy.io.matlab.MatReadError,
)
_BOUNDS_TOLERANCE = 2  # In pixels: coordinate conventions differ by this much.


class ImageInfo(NamedTuple):
    """An image's id in its data set, its path, and its height and width if it is decodable."""

    id: int | str | None
    path: Path
    size: tuple[int, int] | None


@dataclass
class _Contents:
    bboxes: list[np.ndarray]  # For each image, N×4 in our convention, best first.
    ids: list[Any] | None = None  # None means the data set's order.


def read_proposal_file(path: Path, images: Sequence[ImageInfo]) -> list[np.ndarray]:
    """Return each image's N×4 proposals, best first. Raises ``InputError`` on a mismatch."""
    try:
        if path.is_dir():
            files = [_find_image_file(path, image) for _, image, _ in images]
            contents = _Contents([_read_mat(file).bboxes[0] for file in files])
        else:
            contents = _read_mat(path) if path.suffix.lower() == '.mat' else _read_pickle(path)
    except _PARSE_ERRORS as error:
        raise InputError(f'{path}: cannot be read as proposals: {error!r}') from error

    if contents.ids is None and len(contents.bboxes) != len(images):
        raise InputError(
            f'{path}: proposals for {len(contents.bboxes)} images; the data set has {len(images)}'
        )
    bboxes = contents.bboxes if contents.ids is None else _match_ids(path, contents, images)
    errors = [
        f'{image.name}: {message}'
        for image_bboxes, (_, image, size) in zip(bboxes, images, strict=True)
        if size and (message := _validate_bboxes(image_bboxes, *size))
    ]
    if errors:
        raise InputError(
            format_error_list(f'{path}: proposals that do not fit their image', errors)
        )
    return bboxes


def _find_image_file(directory: Path, image: Path) -> Path:
    fast_rcnn_path = directory / f'{image.stem}_boxes.mat'
    return fast_rcnn_path if fast_rcnn_path.exists() else directory / f'{image.stem}.mat'


def _sort_by_score(bboxes: Any, scores: Any = None) -> np.ndarray:
    bboxes = np.asarray(bboxes, np.float32)
    if bboxes.size == 0:
        return bboxes.reshape(0, 4)
    if bboxes.ndim != 2 or bboxes.shape[1] not in (4, 5):
        raise ValueError(f'expected Nx4 boxes, found the shape {bboxes.shape}')
    if scores is None and bboxes.shape[1] == 5:
        scores = bboxes[:, 4]
    if scores is not None:
        bboxes = bboxes[np.argsort(-np.asarray(scores, float).reshape(len(bboxes)), kind='stable')]
    return np.ascontiguousarray(bboxes[:, :4])


def _read_mat(path: Path) -> _Contents:
    with path.open('rb') as file:
        data = scipy.io.loadmat(file)
    if data['boxes'].dtype == object:
        cells = list(data['boxes'].ravel())
        scores = data['boxScores'].ravel() if 'boxScores' in data else [None] * len(cells)
    elif 'scores' in data:  # MCG.
        cells, scores = [data['boxes']], [data['scores']]
    else:  # Fast R-CNN's demo is the one form that is already x first and 0-based.
        return _Contents([_sort_by_score(data['boxes'])])
    bboxes = [
        _sort_by_score(*pair)[:, [1, 0, 3, 2]] - 1 for pair in zip(cells, scores, strict=True)
    ]
    ids = [np.ravel(name)[0] for name in data['images'].ravel()] if 'images' in data else None
    return _Contents(bboxes, ids)


def _read_pickle(path: Path) -> _Contents:
    data = load_pickle(path)
    if isinstance(data, list):  # MMDetection 2.
        return _Contents([_sort_by_score(bboxes) for bboxes in data])
    if 'boxes' not in data:  # MMDetection 3.
        return _Contents(
            [_sort_by_score(e['bboxes'], e.get('scores')) for e in data.values()], [*data]
        )
    scores = data.get('scores', data.get('objectness_logits', [None] * len(data['boxes'])))
    bboxes = [_sort_by_score(*pair) for pair in zip(data['boxes'], scores, strict=True)]
    return _Contents(bboxes, list(data['indexes'] if 'indexes' in data else data['ids']))


def _get_id_key(value: Any) -> str:
    """Normalize an id. Detectron stores VOC's '2008_000001' and '000005' as integers."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    digits = text.replace('_', '')
    return str(int(digits)) if digits.isdecimal() else text.replace('\\', '/')


def _match_ids(path: Path, contents: _Contents, images: Sequence[ImageInfo]) -> list[np.ndarray]:
    keys = [_get_id_key(id) for id in contents.ids or ()]
    if len(keys) != len(contents.bboxes):
        raise InputError(f'{path}: {len(keys)} ids for the boxes of {len(contents.bboxes)} images')
    # A path is matched by its last two components: the file may be from another data root.
    indices = {'/'.join(PurePosixPath(key).parts[-2:]): index for index, key in enumerate(keys)}
    indices.update((key, index) for index, key in enumerate(keys))
    bboxes, missing_names = [], []
    for id, image, _ in images:
        names = (image.as_posix(), '/'.join(image.parts[-2:]), image.name, id, image.stem)
        key = next((key for key in map(_get_id_key, names) if key in indices), None)
        if key is None:
            missing_names.append(image.name)
        else:
            bboxes.append(contents.bboxes[indices[key]])
    if not bboxes and (order := _match_yearless_ids(keys, images)):
        return [contents.bboxes[index] for index in order]
    if missing_names:
        heading = f'{path} has other ids (such as {keys[:2]}). Images without proposals'
        raise InputError(format_error_list(heading, missing_names))
    return bboxes


def _match_yearless_ids(keys: Sequence[str], images: Sequence[ImageInfo]) -> list[int] | None:
    """Return each image's index in wetectron's VOC2012 test file, where '2008_000001' is 1.

    Images of different years can have the same such id. They are matched in the order of their
    years, which is that of the split, and only if the file has as many entries for that id.
    """
    file_indices, image_ids = defaultdict(list), defaultdict(list)
    for index, key in enumerate(keys):
        file_indices[key].append(index)
    for id in sorted(str(image.id) for image in images):
        if not re.fullmatch(r'\d{4}_\d+', id):
            return None
        image_ids[_get_id_key(id.split('_')[1])].append(id)
    if any(len(file_indices[key]) != len(ids) for key, ids in image_ids.items()):
        return None
    indices = {
        id: index
        for key, ids in image_ids.items()
        for id, index in zip(ids, file_indices[key], strict=True)
    }
    return [indices[str(image.id)] for image in images]


def _validate_bboxes(bboxes: np.ndarray, height: int, width: int) -> str | None:
    """Return why ``bboxes`` cannot be the proposals of an image of this size, or None."""

    def is_inside(right: int, bottom: int) -> bool:
        limits = np.tile((right, bottom), 2) + _BOUNDS_TOLERANCE
        return bool(((bboxes >= -_BOUNDS_TOLERANCE) & (bboxes <= limits)).all())

    if len(bboxes) > MAX_PROPOSALS:
        return f'{len(bboxes):,} boxes, past the limit of {MAX_PROPOSALS:,}'
    if not is_inside(width, height):
        hint = '; x and y look swapped' if is_inside(height, width) else ''
        return f'boxes lie outside the {width}x{height} image{hint}'
    if (bboxes[:, 2:] < bboxes[:, :2]).any():
        return 'boxes have x2 < x1 or y2 < y1; are they x, y, width, height?'
    return None
