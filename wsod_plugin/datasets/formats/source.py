"""What a format is given to recognize, and what it answers."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...errors import InputError
from ...utils.images import find_files, iterate_files
from .image_index import ImageIndex, has_image_suffix
from .records import TaggedImages, get_match_key, split_words
from .splits import get_split_kind

_MAX_ANNOTATION_DEPTH = 3  # As in dataset/annotations/train.json.
_ANNOTATION_WORDS = {'annotation', 'annotations', 'label', 'labels', 'tags', 'classes', 'list'}
XML_ERRORS = (OSError, ElementTree.ParseError, ValueError, LookupError)


@dataclass(frozen=True)
class Candidate:
    """One way to read a data source.

    Attributes:
        format: One of ``FORMAT_NAMES``.
        path: The file or directory that holds the annotations.
        read: Reads them.
        selects_split: Whether ``read`` itself applies the source's ``split``.
        is_explicit: Whether the data declares that it holds tags. A table whose only other column
            has an unknown heading does not, and neither does a directory of images alone.
    """

    format: str
    path: Path
    read: Callable[[], TaggedImages]
    selects_split: bool = False
    is_explicit: bool = True


@dataclass
class DataSource:
    """The arguments of ``read_tags``, with the file listing that all formats share.

    Attributes:
        index: Resolves every image name if set, as it is for ``--boxes``. All splits are read then.
        rejections: For files that were examined and not recognized, the cause.
        parse_errors: For files that could not be parsed, and so may hold tags, the error.
    """

    path: Path
    split: str | None = None
    images: Path | None = None
    format: str | None = None
    image_column: str | None = None
    tag_column: str | None = None
    tag_separator: str | None = None
    index: ImageIndex | None = None
    rejections: dict[Path, str] = field(default_factory=dict, init=False)
    parse_errors: dict[Path, str] = field(default_factory=dict, init=False)
    _documents: dict[Path, Any] = field(default_factory=dict, init=False)
    _indexes: dict[tuple[Path, str | None], ImageIndex] = field(default_factory=dict, init=False)

    @functools.cached_property
    def is_file(self) -> bool:
        return self.path.is_file()

    @property
    def directory(self) -> Path:
        return self.path.parent if self.is_file else self.path

    @functools.cached_property
    def files(self) -> list[Path]:
        """The file itself, or every visible file below the directory."""
        return [self.path] if self.is_file else find_files(self.path, ('',))

    @functools.cached_property
    def image_paths(self) -> list[Path]:
        return [path for path in self.files if has_image_suffix(path.name)]

    @functools.cached_property
    def _image_names(self) -> set[str]:
        return {get_match_key(name) for path in self.image_paths for name in (path.stem, path.name)}

    def get_parts(self, path: Path) -> tuple[str, ...]:
        """Return the components of ``path`` below ``directory``."""
        return path.parts[len(self.directory.parts) :]

    def get_name(self, path: Path) -> str:
        """Return ``path`` relative to ``directory``."""
        return '/'.join(self.get_parts(path)) or '.'

    def list_files(self, *suffixes: str) -> list[Path]:
        """Return the files with one of ``suffixes``, in any case."""
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def is_sidecar(self, path: Path) -> bool:
        """Return whether ``path`` is named after an image."""
        return get_match_key(path.stem) in self._image_names

    def has_annotation_name(self, path: Path) -> bool:
        """Return whether ``path`` is named like an annotation file, such as ``train.json``."""
        name = self.get_name(path) if path.parent.name.lower() == 'annotations' else path.stem
        return bool(get_split_kind(name) or _ANNOTATION_WORDS.intersection(split_words(name)))

    def list_annotation_files(self, *suffixes: str) -> list[Path]:
        """Return the files with one of ``suffixes`` that may describe many images."""
        paths = [
            path
            for path in self.list_files(*suffixes)
            if len(parts := self.get_parts(path)) <= _MAX_ANNOTATION_DEPTH
            and 'ImageSets' not in parts
            and not path.name.startswith('~$')  # Excel's lock file.
        ]
        # photos.csv may have the stem of an image by chance, but many such files are sidecars.
        sidecars = set(filter(self.is_sidecar, paths))
        if len(sidecars) == 1:
            sidecars = {path for path in sidecars if path.parent != self.directory}
        return [path for path in paths if path not in sidecars]

    def load_json(self, path: Path) -> Any:
        """Return the parsed file, or None after recording its error in ``parse_errors``."""
        if path not in self._documents:
            try:
                self._documents[path] = parse_json(path)
            except InputError as error:
                self._documents[path], self.parse_errors[path] = None, str(error)
        return self._documents[path]

    def read_xml_tag(self, path: Path) -> str | None:
        """Return the root element's tag, or None after recording an error in ``parse_errors``."""
        if path not in self._documents:
            try:
                with path.open('rb') as file:
                    self._documents[path] = next(ElementTree.iterparse(file, ('start',)))[1].tag
            except XML_ERRORS as error:
                self._documents[path] = None
                self.parse_errors[path] = f'{path}: cannot be read as XML: {error}'
        return self._documents[path]

    def build_index(self, annotation_path: Path, default_root: Path | None = None) -> ImageIndex:
        """Return the index in which the image names of ``annotation_path`` are resolved.

        Without ``images`` or ``default_root``, that is the file's directory, or its parent if the
        file is in a directory of annotations.
        """
        if self.index:
            return self.index
        root = self.images or default_root or annotation_path.parent
        if not (self.images or default_root):
            is_separate = root != self.directory or root.name.lower() in ('annotations', 'labels')
            if is_separate and not any(iterate_files(root)):
                root = root.parent
        key = root, get_split_kind(annotation_path.stem)
        if key not in self._indexes:
            self._indexes[key] = ImageIndex(*key)
        return self._indexes[key]


def parse_json(path: Path) -> Any:
    """Return the content of a JSON file. Raises ``InputError`` if it is unreadable."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f'{path}: cannot be read as JSON: {error}') from error


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file. Raises ``InputError`` for another encoding."""
    try:
        return path.read_text('utf-8-sig')
    except UnicodeDecodeError as error:
        line_number = error.object.count(b'\n', 0, error.start) + 1
        raise InputError(
            f'{path}, line {line_number}: not UTF-8. Save it as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
    except OSError as error:
        raise InputError(f'{path}: cannot be read: {error.strerror}') from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the 1-based number and the stripped text of each non-blank line."""
    lines = enumerate(map(str.strip, read_text(path).split('\n')), 1)
    return [(number, line) for number, line in lines if line]
