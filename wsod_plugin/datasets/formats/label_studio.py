"""Label Studio's JSON export. Its CSV and JSON-MIN exports are tables with the same values."""

import functools
from pathlib import Path
from typing import Any

from ...errors import InputError
from .image_index import ImageIndex, has_image_suffix
from .records import (
    STRUCTURE_ERRORS,
    Box,
    TaggedImage,
    TaggedImages,
    format_error,
    format_note,
    get_enclosing_corners,
    merge_records,
    parse_number,
    parse_size,
    parse_xywh,
    rotate_corners,
)
from .source import Candidate, DataSource

FORMAT_NAME = 'label-studio'
Result = dict[str, Any]


def is_task_list(document: Any) -> bool:
    """Return whether a parsed JSON file is a list of Label Studio's tasks."""
    first_task = document[0] if isinstance(document, list) and document else None
    return isinstance(first_task, dict) and isinstance(first_task.get('data'), dict)


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each JSON file that ``is_task_list``."""
    return [
        Candidate(FORMAT_NAME, path, functools.partial(_read_file, source, path))
        for path in source.list_annotation_files('.json')
        if is_task_list(source.load_json(path))
    ]


def get_value_tags(value: dict[str, Any]) -> list[str]:
    """Return the tags of a result's ``value``: its choices, taxonomy leaves or region labels."""
    tags = [path[-1] for path in value.get('taxonomy', [])]
    for key, names in value.items():
        if key == 'choices' or key.endswith('labels'):
            tags += names if isinstance(names, list) else [names]
    return [str(tag[-1] if isinstance(tag, list) else tag) for tag in tags]


def parse_region(value: dict[str, Any]) -> tuple[float, ...] | None:
    """Return the normalized corners of a rectangle or polygon, which are stored in percent."""
    if 'points' in value:
        corners = get_enclosing_corners(
            [parse_number(v) for point in value['points'] for v in point]
        )
    elif value.keys() >= {'x', 'y', 'width', 'height'}:
        corners = parse_xywh([value[key] for key in ('x', 'y', 'width', 'height')])
        # The rotation is in pixel space, about the top left corner.
        size = parse_size(value.get('original_height'), value.get('original_width')) or (1, 1)
        scales = size[::-1] * 2
        pixels = [corner * scale for corner, scale in zip(corners, scales, strict=True)]
        pixels = list(rotate_corners(pixels, parse_number(value.get('rotation') or 0), pixels[:2]))
        corners = tuple(pixel / scale for pixel, scale in zip(pixels, scales, strict=True))
    else:
        return None
    return tuple(corner / 100 for corner in corners)


def _read_file(source: DataSource, path: Path) -> TaggedImages:
    index = source.build_index(path)
    data, errors = TaggedImages(FORMAT_NAME, path, index.root), []
    tasks = []
    for number, task in enumerate(source.load_json(path), 1):
        try:
            if annotations := _list_annotations(task):
                tasks.append((number, _find_image(task['data'], index), annotations))
        except STRUCTURE_ERRORS as error:
            errors.append(f'task {number}: {format_error(error)}')
    results = [result for *_, annotations in tasks for results in annotations for result in results]
    controls = _choose_controls(results, source, path)
    if any(controls):
        data.details['Controls'] = ', '.join(sorted(controls))

    disputed_names = []
    for number, image_path, annotations in tasks:
        try:
            images = [
                _parse_results(results, controls, image_path, index) for results in annotations
            ]
        except STRUCTURE_ERRORS as error:
            errors.append(f'task {number}: {format_error(error)}')
            continue
        if len({frozenset(image.tags) for image in images}) == 1:
            data.images.append(images[-1])
        else:
            disputed_names.append(images[0].name)
    data.notes += format_note('Images whose annotations disagree on the tags', disputed_names)
    return merge_records(data, errors)


def _list_annotations(task: dict[str, Any]) -> list[list[Result]]:
    """Return the labeled results of each submitted annotation, or of the ground truth alone."""
    annotations = task.get('annotations') or task.get('completions') or []
    annotations = [a for a in annotations if not (a.get('was_cancelled') or a.get('skipped'))]
    annotations = [a for a in annotations if a.get('ground_truth')] or annotations
    return [
        [result for result in annotation['result'] if get_value_tags(result.get('value', {}))]
        for annotation in annotations
    ]


def _find_image(fields: dict[str, Any], index: ImageIndex) -> Path:
    names = [
        value
        for value in fields.values()
        if isinstance(value, str) and (has_image_suffix(value) or index.match(value))
    ]
    return index.find(names[0] if len(names) == 1 else fields['image'])


def _choose_controls(results: list[Result], source: DataSource, path: Path) -> set[str]:
    """Return the controls that hold tags. Another may hold an attribute, such as image quality."""
    controls = {str(result.get('from_name', '')) for result in results}
    if source.tag_column:
        chosen_controls = set(map(str.strip, source.tag_column.split(',')))
        if chosen_controls <= controls:
            return chosen_controls
    elif len(controls) <= 1:
        return controls
    raise InputError(
        f'{path} has the controls {", ".join(sorted(controls))}. Name those that hold the tags '
        'with --tag-column, with commas between them'
    )


def _parse_results(
    results: list[Result], controls: set[str], path: Path, index: ImageIndex
) -> TaggedImage:
    image = TaggedImage(path, index.get_name(path), [])
    for result in results:
        if str(result.get('from_name', '')) in controls:
            corners = parse_region({**result, **result['value']})
            for tag in get_value_tags(result['value']):
                if corners:
                    image.add_box(Box(tag, corners, is_normalized=True))
                else:
                    image.tags.append(tag)
    return image
