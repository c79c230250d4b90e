"""COCO's JSON files."""

import functools
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...structures.results import Results
from ...utils.files import PathLike
from ...utils.json_stream import write_json
from ...utils.sequences import MappedSequence
from .detections import build_coco_document, get_image_root, has_polygons, write_detections
from .export_images import EXPORT_DESCRIPTION, SPLITS, copy_images, plan_export
from .image_index import ImageIndex
from .records import (
    STRUCTURE_ERRORS,
    Box,
    TaggedImage,
    TaggedImages,
    concatenate_records,
    format_error,
    get_enclosing_corners,
    merge_records,
    parse_number,
    parse_size,
    parse_xywh,
)
from .source import Candidate, DataSource

FORMAT_NAME = 'coco'


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each JSON object with ``images`` and ``categories``."""
    candidates, export_count = [], 0
    for path in source.list_annotation_files('.json'):
        document = source.load_json(path)
        if not (isinstance(document, dict) and 'images' in document):
            continue
        if 'categories' not in document:
            source.rejections[path] = "it has COCO's 'images', but no 'categories'"
            continue
        candidates.append(Candidate(FORMAT_NAME, path, functools.partial(_read_file, source, path)))
        export_count += document.get('info') == {'description': EXPORT_DESCRIPTION}
    if export_count == len(candidates) == len(SPLITS) and not source.split:
        return [
            Candidate(
                FORMAT_NAME,
                source.path,
                lambda: concatenate_records([part.read() for part in candidates], source.path),
            )
        ]
    return candidates


def _read_file(source: DataSource, path: Path) -> TaggedImages:
    document = source.load_json(path)
    root = get_image_root(document)
    return read_coco(
        path, document, source.build_index(path, root if root and root.is_dir() else None)
    )


def read_coco(path: Path, document: Any, index: ImageIndex) -> TaggedImages:
    """Read every image of a parsed COCO file. One without annotations has no tag."""
    try:
        names = {str(category['id']): _get_name(category) for category in document['categories']}
        entries, annotations = list(document['images']), list(document.get('annotations', []))
    except STRUCTURE_ERRORS as error:
        raise InputError(f'{path}: not a COCO data set file: {format_error(error)}') from error

    images: dict[str, TaggedImage | None] = {}
    errors, root = [], get_image_root(document)
    for number, entry in enumerate(entries, 1):
        try:
            key = str(entry['id'])
            if key in images:
                raise ValueError(f'the id {key} is used twice')
            images[key] = None
            name, size = (
                str(entry['file_name']),
                parse_size(entry.get('height'), entry.get('width')),
            )
            is_ambiguous = root and len(index.match(name)) > 1
            image_path = index.find(str(root / name) if root and is_ambiguous else name)
            images[key] = TaggedImage(image_path, name, [], id=entry['id'], stated_size=size)
        except STRUCTURE_ERRORS as error:
            errors.append(f'image {number}: {format_error(error)}')
    for number, annotation in enumerate(annotations, 1):
        try:
            _add_annotation(annotation, images, names)
        except STRUCTURE_ERRORS as error:
            errors.append(f'annotation {number}: {format_error(error)}')
    records = [image for image in images.values() if image]
    return merge_records(
        TaggedImages(FORMAT_NAME, path, index.root, records, list(names.values())), errors
    )


def _get_name(category: dict[str, Any]) -> str:
    if category['name'] is None or not str(category['name']).strip():
        raise ValueError(f'the category {category["id"]} has no name')
    return str(category['name'])


def _add_annotation(
    annotation: dict[str, Any], images: dict[str, TaggedImage | None], names: dict[str, str]
) -> None:
    for field, known_ids in (('image_id', images), ('category_id', names)):
        if str(annotation[field]) not in known_ids:
            raise ValueError(f'unknown {field} {annotation[field]!r}')
    image, tag = images[str(annotation['image_id'])], names[str(annotation['category_id'])]
    if image is None:
        return
    polygons = annotation.get('segmentation')
    if annotation.get('bbox'):
        corners = parse_xywh(annotation['bbox'])
    elif isinstance(polygons, list) and any(polygons):
        corners = get_enclosing_corners([parse_number(v) for polygon in polygons for v in polygon])
    else:
        image.tags.append(tag)
        return
    image.add_box(Box(tag, corners, is_crowd=annotation.get('iscrowd') in (1, '1')))


def write_coco(results: Results, output_directory: PathLike) -> Path:
    """Write ``detections.json`` and the self-contained tree ``coco/``. Return the former's path.

    The tree has ``annotations/instances_<split>.json`` and ``images/<split>/``.
    """
    directory, images = Path(output_directory, 'coco'), plan_export(results)
    fill_masks = has_polygons(results.images)
    for split in SPLITS:
        split_images = [image for image in images if image.split == split]
        copy_images(split_images, directory / 'images' / split)
        document = build_coco_document(
            MappedSequence(lambda image: image.result, split_images),
            [image.file_name for image in split_images],
            results.classes,
            fill_masks=fill_masks,
        )
        write_json(directory / 'annotations' / f'instances_{split}.json', document)
    return write_detections(results, output_directory)
