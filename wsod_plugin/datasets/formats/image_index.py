"""Resolving the image names of an annotation to files."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ...errors import InputError
from ...utils.images import IMAGE_SUFFIXES, find_files, iterate_files
from .records import get_match_key, split_words
from .splits import get_split_kind

Parts = tuple[str, ...]
_ABSOLUTE_NAME = re.compile(r'[/\\~]|\w+:[/\\]')
_UPLOAD_PREFIX = re.compile(r'[0-9a-f]{8}(-|__)')  # Label Studio adds it to an uploaded file.
_CONTAINER_NAME = re.compile(
    r'(all|raw|jpeg|jpg|png)?'
    r'(images?|imgs?|photos?|pictures?|pics|frames|data|dataset|files|labels?|annotations?|xmls?)'
)


@functools.lru_cache(maxsize=4096)
def is_container_name(name: str) -> bool:
    """Return whether a directory's name is a file type (``images``, ``labels``), not a class."""
    return bool(_CONTAINER_NAME.fullmatch(''.join(split_words(name))))


def has_image_suffix(name: str) -> bool:
    """Return whether ``name`` ends in the extension of a supported image format."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def _split_name(name: str) -> Parts:
    parts = map(get_match_key, name.replace('\\', '/').split('/'))
    return tuple(part for part in parts if part not in ('', '.'))


def _remove_suffix(parts: Parts) -> Parts:
    has_suffix = parts and has_image_suffix(parts[-1])
    return (*parts[:-1], parts[-1].rpartition('.')[0]) if has_suffix else parts


def _get_sidecar_key(parts: Parts) -> Parts:
    return (*(part for part in parts[:-1] if not is_container_name(part)), *parts[-1:])


def _iterate_spellings(name: str) -> Iterator[str]:
    """Yield ``name``, then what it was before a web application turned it into a URL."""
    yield name
    if re.search('[%?]', name):
        local_file = re.search(r'[?&]d=([^&]*)', name)
        yield (name := unquote(local_file[1] if local_file else name.partition('?')[0]))
    directory, _, file_name = name.replace('\\', '/').rpartition('/')
    if prefix := _UPLOAD_PREFIX.match(file_name):
        yield f'{directory}/{file_name[prefix.end() :]}'
        yield f'{directory}/{file_name[prefix.end() :].replace("_", " ")}'


class ImageIndex:
    """The images below a directory. A lookup takes constant time.

    A name may differ from its file in case, Unicode form, the kind of slash, leading directories
    and a missing extension, provided that only one file matches.

    Args:
        root: The directory.
        split_kind: Of several matching files, prefer those in a directory of this split.
        paths: The images, if not all of those below ``root``.
    """

    def __init__(
        self, root: Path, split_kind: str | None = None, paths: Sequence[Path] | None = None
    ) -> None:
        if not root.is_dir():
            raise InputError(f'{root}: no such directory of images')
        self.root, self._split_kind, self._paths = Path(os.path.abspath(root)), split_kind, paths
        self._first_names: dict[Path, str] = {}
        self._relative_names: dict[bool, str] = {}  # By whether its directory exists.

    @functools.cached_property
    def _parts_by_path(self) -> dict[Path, Parts]:
        paths = find_files(self.root) if self._paths is None else self._paths
        return {path: _split_name(self.get_name(path)) for path in paths}

    @functools.cached_property
    def _file_names(self) -> set[str]:
        """The last part of each path, with and without its extension."""
        paths = iterate_files(self.root) if self._paths is None else self._paths
        all_parts = (_split_name(path.name) for path in paths)
        return {name for parts in all_parts for name in (*parts[-1:], *_remove_suffix(parts)[-1:])}

    @functools.cached_property
    def _paths_by_ending(self) -> dict[Parts, list[Path]]:
        """Paths by every ending of their parts. A key that starts with '' is a whole name."""
        index: defaultdict[Parts, list[Path]] = defaultdict(list)
        split_index: defaultdict[Parts, list[Path]] = defaultdict(list)
        for path, parts in self._parts_by_path.items():
            is_in_split = self._split_kind and self._split_kind in map(get_split_kind, parts[:-1])
            for key in {('', *parts), ('', *_remove_suffix(parts))}:
                for start in range(len(key)):
                    (split_index if is_in_split else index)[key[start:]].append(path)
        return {**index, **split_index}

    @functools.cached_property
    def _paths_by_sidecar_key(self) -> dict[Parts, list[Path]]:
        index = defaultdict(list)
        for path, parts in self._parts_by_path.items():
            index[_get_sidecar_key(_remove_suffix(parts))].append(path)
        return index

    @functools.cached_property
    def _directories(self) -> set[Parts]:
        return {parts[:-1] for parts in self._parts_by_path.values()}

    @functools.cached_property
    def _directory_names(self) -> set[str]:
        return {name for parts in self._directories for name in parts}

    @functools.cached_property
    def _has_one_top_directory(self) -> bool:
        return len({parts[:1] for parts in self._directories}) == 1

    def match(self, name: str) -> list[Path]:
        """Return the files that match ``name`` best."""
        name = name.strip()
        if has_image_suffix(name) and os.path.isfile(exact_path := self.root / name):
            return [Path(os.path.normpath(exact_path))]
        return next(filter(None, map(self._match_ending, _iterate_spellings(name))), [])

    def _match_ending(self, name: str) -> list[Path]:
        parts = _split_name(name)
        # A table's headings and tags end here, so exact names never need the larger indexes.
        if not parts or parts[-1] not in self._file_names:
            return []
        index, length = self._paths_by_ending, 1
        while length < len(parts) and parts[-length - 1 :] in index:
            length += 1
        ending = parts[-length:]
        if length == len(parts) or ('', *ending) in index:
            return index.get(('', *ending)) or index[ending]
        # The name and the file are in different directories. pond/1.jpg is not otter/1.jpg,
        # unless the name is from another computer or the only directory was renamed.
        is_moved = _ABSOLUTE_NAME.match(name) or self._has_one_top_directory
        return index[ending] if is_moved and parts[-length - 1] not in self._directory_names else []

    def find(self, name: str) -> Path:
        """Return the one file that ``name`` denotes. Raises ``LookupError`` with the cause."""
        path = self._require_single_path(name, self.match(name))
        self._check_directory(name, path)
        first_name = self._first_names.setdefault(path, name)
        if first_name != name and not self._are_equivalent(name, first_name):
            raise LookupError(f'{name!r} and {first_name!r} both match only {path}')
        return path

    def _check_directory(self, name: str, path: Path) -> None:
        """Refuse a name in a missing directory if other names are in existing ones."""
        directory = _split_name(name)[:-1]
        if _ABSOLUTE_NAME.match(name) or '..' in directory:
            return
        is_existing = not directory or _split_name(str(path))[-len(directory) - 1 : -1] == directory
        self._relative_names.setdefault(is_existing, name)
        if len(self._relative_names) > 1:
            missing_name = self._relative_names[False]
            del self._relative_names[False]
            raise LookupError(f'no image {missing_name!r} in {self.root}')

    def _are_equivalent(self, *names: str) -> bool:
        """Return whether two names that match one file can denote the same image."""
        if all(os.path.isfile(self.root / name.strip()) for name in names):
            return True
        shorter, longer = sorted((_remove_suffix(_split_name(name)) for name in names), key=len)
        return longer[-len(shorter) :] == shorter

    def match_sidecar(self, name: str) -> list[Path]:
        """Return the images of a per-image annotation file, given its relative path.

        ``train/labels/a.txt`` and ``labels/train/a.txt`` both match ``images/train/a.jpg``.
        """
        parts = _remove_suffix(_split_name(str(PurePosixPath(name).with_suffix(''))))
        paths = self._paths_by_sidecar_key.get(_get_sidecar_key(parts))
        return paths or self._match_ending('/' + '/'.join(_get_sidecar_key(parts)))

    def find_sidecar(self, name: str) -> Path:
        """Return the one path of ``match_sidecar``. Raises ``LookupError`` with the cause."""
        return self._require_single_path(name, self.match_sidecar(name))

    def _require_single_path(self, name: str, paths: Sequence[Path]) -> Path:
        if not paths:
            raise LookupError(f'no image {name!r} in {self.root}')
        if len(paths) > 1:
            raise LookupError(f'{name!r} matches both {paths[0]} and {paths[1]}')
        return paths[0]

    def get_name(self, path: Path) -> str:
        """Return ``path`` relative to ``root``, with forward slashes."""
        if path.parts[: len(self.root.parts)] == self.root.parts:
            return '/'.join(path.parts[len(self.root.parts) :])
        return Path(os.path.relpath(path, self.root)).as_posix()
