"""``detections.json``: a ``Results`` record as a COCO file that refers to the original images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...structures.results import ImageResult, Results
from ...utils.files import PathLike
from ...utils.json_stream import write_json
from .export_images import EXPORT_DESCRIPTION
from .records import STRUCTURE_ERRORS, format_error, parse_xywh
from .source import parse_json

DETECTIONS_NAME = 'detections.json'
_BBOX_DECIMALS = 4
_POLYGON_DECIMALS = 2


def get_polygons(image: ImageResult, index: int) -> list[np.ndarray]:
    """Return the P×2 outlines of an instance's mask that have at least three points."""
    polygons = image.polygons[index] if image.polygons is not None else []
    return [np.asarray(polygon, float) for polygon in polygons if len(polygon) >= 3]


def has_polygons(images: Sequence[ImageResult]) -> bool:
    """Return whether any instance has a mask."""
    return any(get_polygons(image, i) for image in images for i in range(len(image.bboxes)))


def get_bbox_polygon(bbox: Sequence[float]) -> np.ndarray:
    """Return the outline of a box as a 4×2 array."""
    x1, y1, x2, y2 = bbox
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)


def compute_polygon_area(polygon: np.ndarray) -> float:
    """Return the area inside a P×2 outline."""
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def build_coco_document(
    images: Sequence[ImageResult],
    names: Sequence[str],
    classes: Sequence[str],
    fill_masks: bool = False,
) -> dict[str, Any]:
    """Return a COCO document for ``write_json``: its images and annotations are iterators.

    Ids count from 1, and each annotation has a ``score``. With ``fill_masks``, an instance without
    a mask has its box as its ``segmentation``.
    """
    entries = (
        {'id': id, 'file_name': name, 'height': int(image.height), 'width': int(image.width)}
        for id, (name, image) in enumerate(zip(names, images, strict=True), 1)
    )
    annotations = (
        {'image_id': image_id, **annotation}
        for image_id, image in enumerate(images, 1)
        for annotation in _iterate_annotations(image, fill_masks)
    )
    return {
        'info': {'description': EXPORT_DESCRIPTION},
        'licenses': [],
        'images': entries,
        'categories': [{'id': id, 'name': name} for id, name in enumerate(classes, 1)],
        'annotations': ({'id': id, **fields} for id, fields in enumerate(annotations, 1)),
    }


def _iterate_annotations(image: ImageResult, fill_masks: bool) -> Iterator[dict[str, Any]]:
    corners = image.bboxes.astype(float).round(_BBOX_DECIMALS).reshape(-1, 4)
    bboxes = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]].round(_BBOX_DECIMALS)
    for index, bbox in enumerate(bboxes.tolist()):
        polygons = get_polygons(image, index)
        if fill_masks and not polygons:
            polygons = [get_bbox_polygon(corners[index])]
        area = sum(map(compute_polygon_area, polygons)) or bbox[2] * bbox[3]
        yield {
            'category_id': int(image.labels[index]) + 1,
            'bbox': bbox,
            'segmentation': [p.round(_POLYGON_DECIMALS).ravel().tolist() for p in polygons],
            'area': round(area, 2),
            'iscrowd': 0,
            'score': _round_score(image.scores[index]),
        }


def _round_score(score: float) -> float:
    return float(f'{score:.6g}')


def write_detections(results: Results, output_directory: PathLike) -> Path:
    """Write ``detections.json``. Its file names are relative to ``info.image_root``."""
    document = build_coco_document(results.images, results.names, results.classes)
    document['info'].update(image_root=str(results.root), warnings=results.warnings)
    document['images'] = map(_add_image_scores, document['images'], results.images)
    write_json(path := Path(output_directory, DETECTIONS_NAME), document)
    return path


def _add_image_scores(entry: dict[str, Any], image: ImageResult) -> dict[str, Any]:
    entry.update(certainty=_round_score(image.certainty), is_trusted=bool(image.is_trusted))
    if image.tag_scores is not None:
        entry['tag_scores'] = list(map(_round_score, image.tag_scores))
    return entry


def get_image_root(document: Any) -> Path | None:
    """Return the ``info.image_root`` of a parsed COCO file, if it has one."""
    info = document.get('info') if isinstance(document, dict) else None
    root = info.get('image_root') if isinstance(info, dict) else None
    return Path(root) if isinstance(root, str) else None


def read_results(coco_file: PathLike) -> Results:
    """Load what ``write_detections`` wrote, in this version or an earlier one, without heatmaps."""
    path = Path(coco_file)
    document = parse_json(path)
    try:
        root = get_image_root(document) or path.absolute().parent
        labels = {category['id']: label for label, category in enumerate(document['categories'])}
        annotations = defaultdict(list)
        for annotation in document['annotations']:
            annotations[annotation['image_id']].append(annotation)
        images = [
            _parse_image(entry, annotations[entry['id']], labels, root)
            for entry in document['images']
        ]
        if not has_polygons(images):
            for image in images:
                image.polygons = None
        return Results(
            images,
            [entry['file_name'] for entry in document['images']],
            root,
            [str(category['name']) for category in document['categories']],
            list(document.get('info', {}).get('warnings', [])),
        )
    except STRUCTURE_ERRORS as error:
        raise InputError(f'{path}: not a COCO file of results: {format_error(error)}') from error


def _parse_image(
    entry: dict[str, Any], annotations: list[dict[str, Any]], labels: dict[Any, int], root: Path
) -> ImageResult:
    annotations = sorted(annotations, key=lambda annotation: -annotation.get('score', 1))
    # A dict is a run-length mask, which another program wrote.
    outlines = [s if isinstance(s := a.get('segmentation'), list) else [] for a in annotations]
    tag_scores = entry.get('tag_scores')
    return ImageResult(
        root / entry['file_name'],
        int(entry['height']),
        int(entry['width']),
        np.array([parse_xywh(a['bbox']) for a in annotations], np.float32).reshape(-1, 4),
        np.array([a.get('score', 1) for a in annotations], np.float32),
        np.array([labels[a['category_id']] for a in annotations], np.int64),
        [[np.array(p, np.float32).reshape(-1, 2) for p in polygons] for polygons in outlines],
        tag_scores=None if tag_scores is None else np.array(tag_scores, np.float32),
        certainty=float(entry.get('certainty', 1)),
        is_trusted=bool(entry.get('is_trusted', False)),
    )
