"""YOLO's text files, as Ultralytics, Roboflow, Darknet, labelImg and Label Studio store them."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from ...errors import InputError
from ...structures.results import ImageResult, Results
from ...utils.files import PathLike, write_file
from ...utils.images import find_files
from .detections import get_bbox_polygon, get_polygons, has_polygons
from .export_images import EXPORT_DESCRIPTION, SPLITS, ExportImage, copy_images, plan_export
from .image_index import ImageIndex, has_image_suffix
from .records import (
    STRUCTURE_ERRORS,
    Box,
    TaggedImage,
    TaggedImages,
    format_note,
    get_enclosing_corners,
    merge_records,
    parse_number,
)
from .source import Candidate, DataSource, read_lines, read_text
from .splits import get_split_kind, select_split, select_split_files

FORMAT_NAME = 'yolo'
_NAMES_FILE = re.compile(r'(classes|labels|names|class_names)\.txt|.*\.(names|labels)', re.I)
_LABEL_LINE = re.compile(rb'(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}\s*')
_MAX_SAMPLED_FILES = 200
_MAX_COORDINATE = 1.5  # Boxes may extend past the image; a larger value is in pixels.


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each YAML file with class ``names``, or else label files of YOLO's rows."""
    candidates = []
    for path in source.list_annotation_files('.yaml', '.yml'):
        config = _load_config(path, source)
        if config and (source.is_file or source.list_files('.txt') or _has_splits(config)):
            read = functools.partial(_read_dataset, source, path.parent, path, config)
            candidates.append(Candidate(FORMAT_NAME, path, read, selects_split=True))
    if candidates or source.is_file:
        return candidates
    label_paths = _list_label_files(source.list_files('.txt'))
    if not label_paths and (directory := _swap_directory(source.path, 'images', 'labels')):
        label_paths = _list_label_files(find_files(directory, ('.txt',)))
    sampled_paths = (path for path in label_paths if path.is_file() and path.stat().st_size)
    if not any(map(_has_label_rows, itertools.islice(sampled_paths, _MAX_SAMPLED_FILES))):
        return []
    read = functools.partial(_read_dataset, source, source.path, None, {})
    return [Candidate(FORMAT_NAME, source.path, read, selects_split=True)]


def _load_config(path: Path, source: DataSource) -> dict[str, Any] | None:
    try:
        # BaseLoader keeps every scalar as text, so a class named "no" does not become False.
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, InputError, RecursionError) as error:
        source.parse_errors[path] = f'{path}: cannot be read as YAML: {error}'
        return None
    is_dataset = isinstance(config, dict) and isinstance(config.get('names'), list | dict)
    return config if is_dataset else None


def _has_splits(config: dict[str, Any]) -> bool:
    return any(map(get_split_kind, config))


def _list_label_files(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if not _NAMES_FILE.fullmatch(path.name)]


def _has_label_rows(path: Path) -> bool:
    with path.open('rb') as file:
        lines = file.read(1 << 16).strip().splitlines()
    return bool(lines and _LABEL_LINE.fullmatch(lines[0]))


def _swap_directory(path: Path, old_name: str, new_name: str) -> Path | None:
    """Return the existing directory that is ``path`` with one of its last two names replaced."""
    for base in (path, path.parent):
        if base.name == old_name:
            swapped_path = base.with_name(new_name) / path.relative_to(base)
            return swapped_path if swapped_path.is_dir() else None
    return None


def _read_dataset(
    source: DataSource, directory: Path, config_path: Path | None, config: dict[str, Any]
) -> TaggedImages:
    image_root = _swap_directory(directory, 'labels', 'images') or directory
    label_root = _swap_directory(directory, 'images', 'labels') or directory
    split, image_paths = source.split, None
    if not (split or source.index or config.get('description') == EXPORT_DESCRIPTION):
        split = 'train' if config.get('train') else None
    if config_path and split and _has_splits(config) and not source.images:
        image_paths = _list_split_images(config_path, config, split)
        common_path = Path(os.path.commonpath([directory, *{path.parent for path in image_paths}]))
        if common_path != directory:  # The config is outside the data set.
            common_path = Path(os.path.commonpath([path.parent for path in image_paths]))
            containers = (common_path, *common_path.parents)
            image_root = label_root = next(
                (path.parent for path in containers if path.name == 'images'), common_path
            )
    index = source.build_index(directory, image_root)
    text_paths = find_files(label_root, ('.txt', '.names', '.labels'))
    names, names_path = _find_class_names(source, config, text_paths, label_root)
    data = TaggedImages(FORMAT_NAME, config_path or directory, index.root, [], [*names.values()])
    if names_path:
        data.details['Class names'] = str(names_path)
    elif not names:
        for path in source.list_annotation_files('.yml', '.yaml'):
            if path in source.parse_errors or path.stem in ('data', 'dataset'):
                raise InputError(source.parse_errors.get(path, f"{path} has no class 'names'"))
        data.notes.append('There is no data.yaml or classes.txt: the class ids are the names')

    label_paths, errors = _list_label_files(text_paths), []
    if split and image_paths is None:
        split_paths = select_split_files(label_paths, split, label_root)
        if source.split and not split_paths:
            raise InputError(f'{directory} has no label files for the split {split!r}')
        label_paths, split = split_paths or label_paths, split if split_paths else None
    if split:
        data.details['Split'] = split
    selected_paths = None if image_paths is None else set(image_paths)
    orphan_names = []
    for path in label_paths:
        name = path.relative_to(label_root).as_posix()
        if not index.match_sidecar(name):
            orphan_names += [name] if path.is_file() and _has_label_rows(path) else []
            continue
        try:
            image_path = index.find_sidecar(name)
            if selected_paths is None or image_path in selected_paths:
                image = TaggedImage(image_path, index.get_name(image_path), [])
                data.images.append(_parse_labels(path, image, names))
        except (LookupError, ValueError) as error:
            errors.append(f'{path}: {error}')
    if source.index:
        errors += [f'no image for {name} in {index.root}' for name in orphan_names]
    elif not (data.images or errors):
        errors.append(f'no label file matches an image in {index.root}. Is --images needed?')
    data.notes += format_note('Label files left out, no image', orphan_names)
    if not source.index and (config or any('labels' in path.parts[-3:] for path in label_paths)):
        _add_background_images(data, index, image_paths)
    return merge_records(data, errors)


def _add_background_images(
    data: TaggedImages, index: ImageIndex, image_paths: Sequence[Path] | None
) -> None:
    """Add the images without a label file: in YOLO's layout they have no object."""
    labeled_paths = {image.path for image in data.images}
    if image_paths is None:
        directories = {path.parent for path in labeled_paths}
        image_paths = [path for path in find_files(index.root) if path.parent in directories]
    names = {path: index.get_name(path) for path in image_paths if path not in labeled_paths}
    data.images += [TaggedImage(path, name, []) for path, name in names.items()]
    data.images.sort(key=lambda image: image.name)
    data.notes += format_note('Images without a label file, read as "no tag"', [*names.values()])


def _list_split_images(config_path: Path, config: dict[str, Any], split: str) -> list[Path]:
    splits = [key for key in config if config[key] and get_split_kind(key)]
    keys = select_split(splits, split, lambda key: [key])
    if not keys:
        raise InputError(f'{config_path}: no split {split!r}. Choose one of: {", ".join(splits)}')
    entries = config[keys[0]]
    image_paths = []
    for entry in entries if isinstance(entries, list) else [entries]:
        path = _resolve_entry(str(entry), config_path, str(config.get('path', '')))
        if path.is_dir():
            image_paths += find_files(path)
            continue
        index = ImageIndex(path.parent)
        for line_number, name in read_lines(path):
            try:
                image_paths.append(index.find(name))
            except LookupError as error:
                raise InputError(f'{path}, line {line_number}: {error}') from error
    if not image_paths:
        raise InputError(f'{config_path}: the split {split!r} has no images')
    return image_paths


def _resolve_entry(entry: str, config_path: Path, base: str) -> Path:
    """Find a split's directory or list. Configs often hold the paths of another computer."""
    directory, path = config_path.parent, PurePosixPath(entry.replace('\\', '/'))
    parts = [part for part in path.parts if part not in ('/', '..')]
    options = [directory.joinpath(*parts), directory / base / path, directory / path]
    options += [directory.joinpath(*parts[start:]) for start in range(1, len(parts))]
    for option in options:
        if os.path.exists(option) and not has_image_suffix(option.name):
            return Path(os.path.normpath(option))
    raise InputError(f'{config_path}: {entry!r} does not exist. Correct it, or pass --images')


def _find_class_names(
    source: DataSource, config: dict[str, Any], text_paths: Sequence[Path], directory: Path
) -> tuple[dict[int, str], Path | None]:
    """Return the class names by id, and their file unless that is ``config``."""
    if config:
        return _parse_config_names(config, source.path), None
    paths = [path for path in text_paths if _NAMES_FILE.fullmatch(path.name)]
    # DATA may be one split or the labels of a data set, with the names above it.
    while not paths and (directory.name in ('images', 'labels') or get_split_kind(directory.name)):
        directory = directory.parent
        for path in sorted(directory.glob('*.y*ml')):
            if parent_config := _load_config(path, source):
                return _parse_config_names(parent_config, path), path
        paths = [path for path in sorted(directory.iterdir()) if _NAMES_FILE.fullmatch(path.name)]
    name_lists = {tuple(map(str.strip, read_text(path).rstrip().split('\n'))) for path in paths}
    if len(name_lists) > 1:
        raise InputError(f'These files list different classes: {", ".join(map(str, paths))}')
    names = enumerate(next(iter(name_lists), ()))
    return {id: name for id, name in names if name}, next(iter(paths), None)


def _parse_config_names(config: dict[str, Any], path: Path) -> dict[int, str]:
    names = config['names']
    try:
        items = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(id), name.strip()) for id, name in items))
    except STRUCTURE_ERRORS as error:
        raise InputError(f"{path}: 'names' must be a list of names, or names by id") from error


def _parse_labels(path: Path, image: TaggedImage, names: dict[int, str]) -> TaggedImage:
    for line_number, line in read_lines(path):
        try:
            id, *values = map(parse_number, line.split())
            if not id.is_integer() or id < 0 or (names and int(id) not in names):
                raise ValueError(f'the class id {id:g} has no name')
            tag = names.get(int(id), str(int(id)))
            if values:
                image.add_box(Box(tag, _parse_corners(values), is_normalized=True))
            else:
                image.tags.append(tag)
        except ValueError as error:
            raise ValueError(f'line {line_number}: {error}') from error
    return image


def _parse_corners(values: Sequence[float]) -> tuple[float, ...]:
    """Parse a polygon, or a box's center and size followed by any score or keypoints."""
    if len(values) < 4:
        raise ValueError(f'expected at least 4 coordinates, got {len(values)}')
    if len(values) >= 6 and len(values) % 2 == 0 and max(values) <= _MAX_COORDINATE:
        return get_enclosing_corners(values)
    x, y, width, height = values[:4]
    if max(values[:4]) > _MAX_COORDINATE:
        raise ValueError('the coordinates must be ratios of the image size, from 0 to 1')
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def write_yolo(results: Results, output_directory: PathLike) -> Path:
    """Write the self-contained tree ``yolo/``, and ``yolo_seg/`` if there are masks.

    Each has flat ``images/`` and ``labels/``, ``train.txt``, ``val.txt``, ``classes.txt`` and
    ``data.yaml``. The labels are boxes in ``yolo/``, whose path is returned, and polygons in
    ``yolo_seg/``.
    """
    directory, images = Path(output_directory, 'yolo'), plan_export(results)
    _write_tree(directory, images, results.classes, _get_bbox_row)
    if has_polygons(results.images):
        _write_tree(directory.with_name('yolo_seg'), images, results.classes, _get_polygon_row)
    return directory


def _write_tree(
    directory: Path,
    images: Sequence[ExportImage],
    classes: Sequence[str],
    get_row: Callable[[ImageResult, int], np.ndarray],
) -> None:
    copy_images(images, directory / 'images')
    for image in images:
        result, lines = image.result, []
        for index, label in enumerate(result.labels):
            values = (get_row(result, index) / (result.width, result.height)).clip(0, 1).ravel()
            lines.append(f'{label} {" ".join(f"{value:.8f}" for value in values)}\n')
        write_file(directory / 'labels' / f'{image.stem}.txt', ''.join(lines))
    for split in SPLITS:
        lines = [f'./images/{image.file_name}\n' for image in images if image.split == split]
        write_file(directory / f'{split}.txt', ''.join(lines))
    write_file(directory / 'classes.txt', ''.join(f'{name}\n' for name in classes))
    config = {
        'description': EXPORT_DESCRIPTION,
        **{split: f'{split}.txt' for split in SPLITS},
        'nc': len(classes),
        'names': dict(enumerate(classes)),
    }
    write_file(directory / 'data.yaml', yaml.safe_dump(config, sort_keys=False))


def _get_bbox_row(image: ImageResult, index: int) -> np.ndarray:
    corners = image.bboxes[index].astype(float).reshape(2, 2).clip(0, (image.width, image.height))
    return np.stack([corners.mean(0), corners[1] - corners[0]])


def _get_polygon_row(image: ImageResult, index: int) -> np.ndarray:
    """Return one outline: a row cannot hold several, so zero-width bridges join a mask's parts."""
    outline, *parts = get_polygons(image, index) or [get_bbox_polygon(image.bboxes[index])]
    for part in parts:
        distances = np.linalg.norm(outline[:, None] - part, axis=2)
        start, end = np.unravel_index(distances.argmin(), distances.shape)
        part = np.roll(part, -end, axis=0)
        outline = np.concatenate([outline[: start + 1], part, part[:1], outline[start:]])
    return outline
