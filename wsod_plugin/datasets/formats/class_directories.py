"""One directory per class."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...errors import ImageDecodeError
from ...utils.files import compute_file_digest
from .image_index import is_container_name
from .records import TaggedImage, TaggedImages, get_match_key, merge_records, split_words
from .source import Candidate, DataSource
from .splits import get_split_kind

FORMAT_NAME = 'directories'
Parts = tuple[str, ...]
_TABLE_SUFFIXES = ('.csv', '.tsv', '.xlsx', '.xls', '.ods', '.jsonl', '.parquet', '.mat')
_DATE = re.compile(r'(?<!\d)(19|20)\d\d')
_SIDECAR_SUFFIXES = ('.txt', '.json', '.xml')


def find_candidate(source: DataSource, has_annotations: bool) -> Candidate | None:
    """Recognize class directories, or record in ``source.rejections`` why they are not.

    Args:
        source: A directory.
        has_annotations: Whether another format recognized it.
    """
    if not source.image_paths:
        source.rejections[source.path] = 'found no images'
        return None
    root = source.path
    directories = {source.get_parts(path.parent) for path in source.image_paths}
    # An archive often unpacks into one directory that only holds the class directories.
    while len({parts[:1] for parts in directories}) == 1 and min(map(len, directories)) > 1:
        if all(is_container_name(parts[1]) for parts in directories):
            break
        root /= next(iter(directories))[0]
        directories = {parts[1:] for parts in directories}
    names = sorted({parts[0] for parts in directories if parts})
    cause = None
    if source.format != FORMAT_NAME:
        cause = _find_layout_objection(names, directories)
        if not (cause or has_annotations or len(names) > 1):
            cause = _find_file_objection(source)
    if cause:
        source.rejections[source.path] = (
            f'{cause}. If the directory names are the classes, pass --format {FORMAT_NAME}'
        )
        return None
    read = functools.partial(_read_directories, root, source.image_paths)
    return Candidate(FORMAT_NAME, root, read, is_explicit=len(names) > 1)


def _find_layout_objection(names: Sequence[str], directories: set[Parts]) -> str | None:
    """Return why the top directories, ``names``, may not be classes."""
    split_names = [name for name in names if get_split_kind(name)]
    nested_names = {parts[0] for parts in directories if parts[:1] not in directories}
    # A class may be called "train" or "test tube", so one such name alone proves nothing.
    if split_names and (
        len(split_names) == len(names)
        or len({get_split_kind(name) for name in split_names if len(split_words(name)) == 1}) > 1
        or (nested_names & set(split_names) and len(nested_names) < len(names))
    ):
        return f'it holds splits: choose one of {", ".join(names)} with --split'
    if container_names := list(filter(is_container_name, names)):
        return f'{container_names[0]!r} is not a class name, and no annotations were recognized'
    subdirectory_counts = Counter(
        key
        for _, key in {
            (parts[0], get_match_key(parts[1]))
            for parts in directories
            if parts and parts[0] in nested_names
        }
        if not (is_container_name(key) or get_split_kind(key) or _DATE.search(key))
    )
    repeated_names = sorted(key for key, count in subdirectory_counts.items() if count > 1)
    if repeated_names or len(nested_names & set(split_names)) > 1:
        return (
            f'the classes could be {", ".join(names[:5])} or their subdirectories. To read the '
            'subdirectories of one, pass --split with its name'
        )
    return None


def _find_file_objection(source: DataSource) -> str | None:
    """Return which unrecognized file may hold the tags of a directory with a single class."""
    paths = [*source.parse_errors, *source.list_annotation_files(*_TABLE_SUFFIXES)]
    paths += filter(source.has_annotation_name, source.list_annotation_files(*_SIDECAR_SUFFIXES))
    sidecars = list(filter(source.is_sidecar, source.list_files(*_SIDECAR_SUFFIXES)))
    paths += sidecars if 2 * len(sidecars) >= len(source.image_paths) else []
    return f'{source.get_name(paths[0])} may hold tags, and was not recognized' if paths else None


def _read_directories(root: Path, paths: Sequence[Path]) -> TaggedImages:
    """Tag each image with its top directory's name. A directory of images alone is one class."""
    data, errors = TaggedImages(FORMAT_NAME, root, root), []
    has_classes = any(path.parent != root for path in paths)
    for path in paths:
        parts = path.parts[len(root.parts) :]
        if has_classes and len(parts) == 1:
            errors.append(f'{path} is in no class directory: move it into one, or into nothing/')
        tag = parts[0] if has_classes else root.resolve().name
        data.images.append(TaggedImage(path, '/'.join(parts), [tag]))
    if not has_classes:
        data.notes.append('There are no class directories: the one class has the name of DATA')
    _merge_tags_of_copies(data.images)
    return merge_records(data, errors)


def _merge_tags_of_copies(images: Sequence[TaggedImage]) -> None:
    """Give files with equal names and content the union of their tags."""
    duplicate_candidates, copies = defaultdict(list), defaultdict(list)
    for image in images:
        if image.path.is_file():
            duplicate_candidates[image.path.name, image.path.stat().st_size].append(image)
    for group in duplicate_candidates.values():
        for image in group if len(group) > 1 else ():
            try:
                copies[compute_file_digest(image.path)].append(image)
            except ImageDecodeError:
                continue  # The image check reports it.
    for group in copies.values():
        tags = {tag for image in group for tag in image.tags}
        for image in group:
            image.tags = sorted(tags)
