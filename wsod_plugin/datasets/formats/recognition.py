"""Choosing the format of a data set: every format is asked, and exactly one must recognize it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ...errors import InputError, format_error_list
from ...utils.files import PathLike
from ...utils.images import UNSUPPORTED_IMAGE_SUFFIXES, iterate_files
from . import class_directories, coco, cvat, label_studio, tables, voc, yolo
from .image_index import has_image_suffix
from .records import TaggedImages, concatenate_records, format_note, get_match_key
from .source import Candidate, DataSource
from .splits import get_split_kind, select_split

_ANNOTATION_FORMATS: dict[str, Callable[[DataSource], list[Candidate]]] = {
    module.FORMAT_NAME: module.find_candidates
    for module in (tables, coco, voc, yolo, cvat, label_studio)
}
FORMAT_NAMES = (class_directories.FORMAT_NAME, *_ANNOTATION_FORMATS)


def read_tags(
    data: PathLike,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    image_column: str | None = None,
    tag_column: str | None = None,
    tag_separator: str | None = None,
) -> TaggedImages:
    """Read tagged images in any format of ``docs/data.md``.

    Args:
        data: A directory or an annotation file.
        split: The split to read.
        images: The directory of the images, if it is not that of ``data``.
        format: One of ``FORMAT_NAMES``. Needed only if several recognize ``data``.
        image_column: A table's column of image names, by heading or 1-based number.
        tag_column: A table's column of tags, or several with commas between them.
        tag_separator: The text between two tags in a cell. 'space' stands for a space.

    Raises:
        InputError: If no format or several recognize ``data``, or if it has errors.
    """
    if format is not None and format not in FORMAT_NAMES:
        raise InputError(f'Unknown format {format!r}. Choose one of: {", ".join(FORMAT_NAMES)}')
    source = DataSource(
        Path(os.path.abspath(data)),
        split,
        Path(os.path.abspath(images)) if images else None,
        format,
        image_column,
        tag_column,
        tag_separator,
    )
    records = read_source(source)
    if not records.images:
        raise InputError(f'{records.source}: found no images with known tags')
    if split:
        records.details.setdefault('Split', split)
    records.notes += _describe_unused_images(records, source)
    return records


def read_source(source: DataSource) -> TaggedImages:
    """Read ``source`` with the one format that recognizes it."""
    if not source.path.exists():
        raise InputError(f'{source.path}: no such file or directory')
    if not source.format and (source.image_column or source.tag_separator):
        source.format = tables.FORMAT_NAME
    candidates = [
        candidate
        for name, find_candidates in _ANNOTATION_FORMATS.items()
        if source.format in (None, name)
        for candidate in find_candidates(source)
    ]
    if not (source.format or source.is_file):
        # A corrupt annotation file must not make another one the only candidate.
        candidates += [
            Candidate(
                'unreadable', path, functools.partial(_raise_error, source.parse_errors[path])
            )
            for path in source.list_annotation_files(*tables.TABLE_SUFFIXES, '.xml')
            if path in source.parse_errors
            and not source.is_sidecar(path)
            and (
                path.suffix.lower() not in ('.json', '.xml', '.txt')
                or source.has_annotation_name(path)
            )
        ]
    if source.split:
        split_candidates = select_split(
            candidates, source.split, lambda c: source.get_parts(c.path.with_suffix(''))
        ) or [candidate for candidate in candidates if candidate.selects_split]
        if not split_candidates:
            return _read_split_directory(source, source.split, candidates)
        candidates = split_candidates
    # Beside a file that declares tags, a table of credits or file sizes is not a candidate.
    candidates = [
        c for c in candidates if c.is_explicit or source.has_annotation_name(c.path)
    ] or candidates
    if len(candidates) > 1:
        if source.index and len({candidate.format for candidate in candidates}) == 1:
            return concatenate_records([candidate.read() for candidate in candidates], source.path)
        raise _build_ambiguity_error(source, candidates)

    directories = None
    if source.format in (None, class_directories.FORMAT_NAME) and not (
        source.is_file or source.index or source.split or source.tag_column
    ):
        directories = class_directories.find_candidate(source, bool(candidates))
    if candidates and directories:
        records = _choose_records(source, candidates[0], directories)
    elif chosen := next(iter(candidates), directories):
        records = chosen.read()
    else:
        raise _build_unrecognized_error(source)
    unread_paths = [
        path for path in (*source.rejections, *source.parse_errors) if path != source.path
    ]
    records.notes += format_note('Files not read', list(map(source.get_name, unread_paths)))
    return records


def _raise_error(message: str) -> NoReturn:
    raise InputError(message)


def _read_split_directory(
    source: DataSource, split: str, candidates: Sequence[Candidate]
) -> TaggedImages:
    """Read a split that no annotation file is named for, by the directories of its images."""
    has_shared_annotations = source.is_file or any(
        candidate.is_explicit and not any(map(get_split_kind, source.get_parts(candidate.path)))
        for candidate in candidates
    )
    all_directories = {
        source.get_parts(directory)[:depth]
        for directory in {path.parent for path in source.image_paths}
        for depth in (1, 2)
    }
    directories: list[tuple[str, ...]] = select_split(
        [parts for parts in all_directories if len(parts) == 1], split, lambda parts: parts
    ) or select_split(all_directories, split, lambda parts: parts[1:])
    if len(directories) == 1 and not has_shared_annotations:
        path = source.path.joinpath(*directories[0])
        records = read_source(dataclasses.replace(source, path=path, split=None))
        if records.format == class_directories.FORMAT_NAME and records.classes == [path.name]:
            raise InputError(f'{path} has images, but no class directories or annotations')
        return records
    if len({parts[:-1] for parts in directories}) < len(directories):
        names = ', '.join(sorted('/'.join(parts) for parts in directories))
        raise InputError(f'{source.path}: --split {split} matches several directories: {names}')
    if directories or has_shared_annotations:
        records = read_source(dataclasses.replace(source, split=None))
        depth = len(records.root.parts)
        records.images = select_split(records.images, split, lambda i: i.path.parts[depth:-1])
        if records.images:
            return records
    raise InputError(f'{source.path} has no directory, file or column for the split {split!r}')


def _choose_records(
    source: DataSource, annotations: Candidate, directories: Candidate
) -> TaggedImages:
    """Read a directory that has both annotations and class directories, unless they conflict."""
    try:
        annotated = annotations.read()
    except InputError as error:
        if not directories.is_explicit:
            raise
        raise InputError(
            f'{error}\nTo use the directory names as tags, pass --format {directories.format}'
        ) from error
    try:
        sorted_records = directories.read()
    except InputError:
        return annotated
    directory_tags = {i.path: set(map(get_match_key, i.tags)) for i in sorted_records.images}
    tag_pairs = [
        (set(map(get_match_key, image.tags)), directory_tags.get(image.path, set()))
        for image in annotated.images
    ]
    coverage = len(annotated.images) / max(len(directory_tags), 1)
    is_redundant = all(tags == expected_tags for tags, expected_tags in tag_pairs)
    is_stray = directories.is_explicit and len(tag_pairs) == 1 and coverage < 0.5
    if coverage < 1 and (is_redundant or is_stray):
        sorted_records.notes.append(
            f'Not read: {annotations.format} annotations for {len(tag_pairs):,} of the images, in '
            f'{annotations.path}. To use only those, pass --format {annotations.format}'
        )
        return sorted_records
    if is_redundant or not directories.is_explicit:
        return annotated
    classes = set(map(get_match_key, annotated.classes))
    has_conflict = any((expected_tags & classes) - tags for tags, expected_tags in tag_pairs)
    if annotations.is_explicit and coverage > 0.5 and not has_conflict:
        annotated.notes += format_note('Directory names not used as tags', sorted_records.classes)
        return annotated
    raise _build_ambiguity_error(source, [annotations, directories])


def _build_ambiguity_error(source: DataSource, candidates: Sequence[Candidate]) -> InputError:
    flags = []
    if len({candidate.format for candidate in candidates}) > 1:
        flags.append('--format')
    if any(get_split_kind(source.get_name(candidate.path)) for candidate in candidates):
        flags.append('--split')
    remedy = ', or '.join([*flags, 'the path of one as DATA'])
    lines = [f'{c.format}: {source.parse_errors.get(c.path, c.path)}' for c in candidates]
    heading = f'{source.path} can be read in several ways. Pass {remedy}. The candidates'
    return InputError(format_error_list(heading, lines))


def _build_unrecognized_error(source: DataSource) -> InputError:
    causes = [*source.parse_errors.values()]
    causes += [f'{path}: {cause}' for path, cause in source.rejections.items()]
    if source.is_file and causes:
        return InputError(causes[0])
    heading = (
        f'{source.path} is not in the format {source.format!r}'
        if source.format
        else f'{source.path} is in no known format. --format takes {", ".join(FORMAT_NAMES)}'
    )
    return InputError(format_error_list(f'{heading}. The causes', causes) if causes else heading)


def _describe_unused_images(records: TaggedImages, source: DataSource) -> list[str]:
    used_paths = {image.path for image in records.images}
    all_paths = source.files if records.root == source.path else iterate_files(records.root, ('',))
    paths = sorted((p for p in all_paths if p not in used_paths), key=lambda path: path.parts)
    unused_paths = [path for path in paths if has_image_suffix(path.name)]
    unsupported_paths = [p for p in paths if p.name.lower().endswith(UNSUPPORTED_IMAGE_SUFFIXES)]
    cause = 'not in the split, or without tags' if 'Split' in records.details else 'tags unknown'
    return [
        note
        for heading, note_paths in (
            (f'Images left out, {cause}', unused_paths),
            ('Files left out, unsupported image or video format', unsupported_paths),
        )
        for note in format_note(heading, [path.relative_to(records.root) for path in note_paths])
    ]
