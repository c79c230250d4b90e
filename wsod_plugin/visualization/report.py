"""``report.html``, a page that needs no server, and the files in ``report/`` that it loads."""

import base64
import json
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cv2
import numpy as np

from ..structures.results import ImageResult, Results
from ..utils.files import write_file, write_text_chunks
from ..utils.images import limit_long_side, read_image
from ..utils.json_stream import encode_json_chunks
from ..utils.parallel import thread_map
from ..utils.sequences import MappedSequence
from .drawing import save_image

# The page shows the other images from their original files, so a large report decodes few images.
MAX_PREVIEWS = 2000
_TEMPLATE_PATH = Path(__file__).with_name('report.html')
_BROWSER_SUFFIXES = ('.jpg', '.jpeg', '.jfif', '.png', '.webp', '.bmp')
_PREVIEW_SIZE = 480
_MIN_LISTED_BBOXES = 10  # Boxes below their threshold are listed up to this total per image.
_IMAGES_PER_CHUNK = 120
_SEPARATORS = (',', ':')
_COORDINATE_RANGE = 2000  # Coordinates are integers in this range across each side of the image.


def write_report(
    results: Results,
    output_directory: Path,
    score_thresholds: Sequence[float] | None = None,
    final_directory: Path | None = None,
) -> Path:
    """Write the page, with the least certain images first.

    Args:
        results: What to show.
        output_directory: Where to write.
        score_thresholds: For each class, the lowest score that the page shows initially.
        final_directory: Where the page is moved afterwards, if ``output_directory`` is temporary.
    """
    order = np.argsort([image.certainty for image in results.images], kind='stable').tolist()
    images = MappedSequence(results.images.__getitem__, order)
    names = [results.names[index] for index in order]
    thresholds = np.array(score_thresholds or [0.0] * len(results.classes))
    preview_indices = {
        index
        for index, name in enumerate(names)
        if index < MAX_PREVIEWS or not name.lower().endswith(_BROWSER_SUFFIXES)
    }

    def write_preview(index: int) -> None:
        preview = read_image(results.root / names[index], _PREVIEW_SIZE)
        path = output_directory / 'report' / f'{index}.jpg'
        save_image(path, limit_long_side(preview, _PREVIEW_SIZE))

    thread_map(write_preview, sorted(preview_indices), 'Report')
    entries = (
        {
            'name': name,
            'url': quote(os.fsencode(name)),
            'size': [int(image.width), int(image.height)],
            'bboxes': _encode_bboxes(image, thresholds),
            **({'hasPreview': 1} if index in preview_indices else {}),
            **({'isTrusted': 1} if image.is_trusted else {}),
        }
        for index, (name, image) in enumerate(zip(names, images, strict=True))
    )
    has_masks = any(any(image.polygons or ()) for image in images)
    has_heatmaps = any(image.heatmaps for image in images)
    # Overlays are scripts, because a page opened from a file cannot fetch JSON.
    for start in range(0, len(images), _IMAGES_PER_CHUNK) if has_masks or has_heatmaps else ():
        overlays = [_encode_overlays(image) for image in images[start : start + _IMAGES_PER_CHUNK]]
        path = output_directory / 'report' / f'overlays_{start // _IMAGES_PER_CHUNK}.js'
        write_file(path, f'addOverlays({start},{json.dumps(overlays, separators=_SEPARATORS)});')

    root = os.path.relpath(results.root, os.path.abspath(final_directory or output_directory))
    data = {
        'images': entries,
        'rootUrl': quote(os.fsencode(Path(root).as_posix())),
        'classes': results.classes,
        'warnings': results.warnings,
        'thresholds': score_thresholds and thresholds.tolist(),
        'hasMasks': has_masks,
        'hasHeatmaps': has_heatmaps,
        'imagesPerChunk': _IMAGES_PER_CHUNK,
        'coordinateRange': _COORDINATE_RANGE,
    }
    prefix, suffix = _TEMPLATE_PATH.read_text('utf-8').split('/*DATA*/')
    # Without a "<", no name can end the script element.
    chunks = (chunk.replace('<', '\\u003c') for chunk in encode_json_chunks(data, _SEPARATORS))
    write_text_chunks(path := output_directory / 'report.html', chain([prefix], chunks, [suffix]))
    return path


def _normalize_points(points: np.ndarray, image: ImageResult) -> np.ndarray:
    return (points.reshape(-1, 2) * _COORDINATE_RANGE / (image.width, image.height)).round()


def _encode_bboxes(image: ImageResult, thresholds: np.ndarray) -> list[list[int]]:
    """Return rows of x1, y1, x2, y2, label, score in percent, is above threshold, and index."""
    labels, indices = image.labels.astype(int), np.arange(len(image.labels))
    is_above = image.scores >= thresholds[labels]
    corners = _normalize_points(image.bboxes, image).reshape(-1, 4)
    rows = np.column_stack([corners, labels, (image.scores * 100).round(), is_above, indices])
    return rows[is_above | (indices < _MIN_LISTED_BBOXES)].astype(int).tolist()


def _encode_overlays(image: ImageResult) -> dict[str, Any]:
    """Return each instance's mask as SVG path data, and each heatmap as a base64 PNG."""

    def encode_outline(outline: np.ndarray) -> str:
        coordinates = _normalize_points(outline, image).astype(int).ravel().tolist()
        return f'M{" ".join(map(str, coordinates))}Z'

    return {
        'masks': [''.join(map(encode_outline, outlines)) for outlines in image.polygons or ()],
        'heatmaps': [
            [int(label), base64.b64encode(cv2.imencode('.png', heatmap)[1].tobytes()).decode()]
            for label, heatmap in image.heatmaps.items()
        ],
    }
