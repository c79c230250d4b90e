"""``corrections.json``: a COCO file of the accepted images, with drafts under a separate key.

``--boxes`` treats every entry of ``images`` as completely annotated. An edited image that is not
yet accepted is therefore stored in ``drafts``, which has its own ``images`` and ``annotations``
and which COCO readers ignore.
"""

import json
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..apis.manifest import CORRECTIONS_NAME
from ..errors import InputError
from ..structures.results import Results
from ..utils.files import atomic_write_path
from .image_state import ACCEPTED, DECIMALS, DRAFT, UNREVIEWED, Box, ImageState, parse_bbox

_LOCK_NAME = '.corrections.lock'
_LOCK_TIMEOUT_SECONDS = 20


class CorrectionsFileError(InputError):
    """The corrections file cannot be parsed. Edits can be saved again once it is repaired."""


@dataclass
class _Entry:
    """One image's COCO records. Their JSON is cached, so a save serializes only what changed."""

    state: ImageState
    image: dict[str, Any]
    annotations: list[dict[str, Any]]

    def __post_init__(self) -> None:
        self.image_json = json.dumps(self.image).encode()
        self.annotations_json = json.dumps(self.annotations)[1:-1].encode()


class CorrectionStore:
    """The corrections of one output directory, keyed by the names in ``results``.

    Records of images, classes and fields that ``results`` lacks are preserved. Several processes
    may share the file. Threads must not share an instance without a lock.

    Attributes:
        revision: An opaque token that changes whenever the content does.
    """

    def __init__(self, directory: Path, results: Results) -> None:
        self.path = directory / CORRECTIONS_NAME
        self.revision = ''
        self._results = results
        self._file_lock = FileLock(directory / _LOCK_NAME, timeout=_LOCK_TIMEOUT_SECONDS)
        self._content: bytes | None = None
        self._entries: dict[str, _Entry] = {}
        self._class_names: dict[Any, str] = {}
        self._load(self._read_content())

    def get_state(self, name: str) -> ImageState | None:
        entry = self._entries.get(name)
        return entry.state if entry else None

    def has_class(self, name: str) -> bool:
        return name in self._category_ids

    def refresh(self) -> None:
        """Reload the file if another process has changed it."""
        # Comparing bytes takes milliseconds. Timestamps are too coarse to detect every write.
        content = self._read_content()
        if content != self._content:
            self._load(content)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other processes and refresh, for a read-modify-write cycle."""
        with self._file_lock:
            self.refresh()
            yield

    def save_states(self, states: dict[int, ImageState]) -> None:
        """Store states by index in ``results.images``, atomically and durably. Requires ``lock``.

        An UNREVIEWED state removes the image's entry. If the write fails, nothing changes.
        """
        entries = self._entries.copy()
        for index, state in states.items():
            if state.status == UNREVIEWED:
                entries.pop(self._results.names[index], None)
            else:
                entries[self._results.names[index]] = self._build_entry(index, state)
        content = self._serialize(entries.values())
        with atomic_write_path(self.path) as temp_path, temp_path.open('wb') as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._entries, self._content, self.revision = entries, content, uuid.uuid4().hex

    def _allocate_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _build_entry(self, index: int, state: ImageState) -> _Entry:
        name, result = self._results.names[index], self._results.images[index]
        previous = self._entries.get(name)
        image = previous.image if previous else {'id': self._allocate_id(), 'file_name': name}
        image = {**image, 'height': result.height, 'width': result.width}
        unchanged = (
            dict(zip(previous.state.boxes, previous.annotations, strict=True)) if previous else {}
        )
        annotations = [
            unchanged.get(box) or self._build_annotation(image['id'], box) for box in state.boxes
        ]
        boxes = tuple(Box(box.bbox, box.label) for box in state.boxes)
        return _Entry(ImageState(state.status, boxes), image, annotations)

    def _build_annotation(self, image_id: Any, box: Box) -> dict[str, Any]:
        x1, y1, x2, y2 = box.bbox
        width, height = round(x2 - x1, DECIMALS), round(y2 - y1, DECIMALS)
        return {
            'id': self._allocate_id(),
            'image_id': image_id,
            'category_id': self._category_ids[box.label],
            'bbox': [x1, y1, width, height],
            'area': round(width * height, DECIMALS),
            'iscrowd': 0,
        }

    def _serialize(self, entries: Iterable[_Entry]) -> bytes:
        images: dict[str, list[bytes]] = {ACCEPTED: [], DRAFT: []}
        annotations: dict[str, list[bytes]] = {ACCEPTED: [], DRAFT: []}
        for entry in entries:
            images[entry.state.status].append(entry.image_json)
            if entry.annotations:
                annotations[entry.state.status].append(entry.annotations_json)
        arrays = [group[status] for status in (ACCEPTED, DRAFT) for group in (images, annotations)]
        template = (
            b'%b,\n"images": [\n%b\n],\n"annotations": [\n%b\n],\n'
            b'"drafts": {"images": [\n%b\n],\n"annotations": [\n%b\n]}}\n'
        )
        return template % (self._header_json[:-1], *map(b',\n'.join, arrays))

    def _read_content(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def _load(self, content: bytes | None) -> None:
        try:
            self._parse(
                {'images': [], 'categories': []} if content is None else json.loads(content)
            )
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise CorrectionsFileError(
                f'{self.path} is not a valid COCO file ({type(error).__name__}: {error}). '
                'It was not modified. Repair it, or move it away to start without corrections.'
            ) from error
        self._content, self.revision = content, uuid.uuid4().hex

    def _parse(self, data: dict[str, Any]) -> None:
        """Replace the in-memory state by ``data``, or raise and leave it unchanged."""
        sections = {ACCEPTED: data, DRAFT: data.get('drafts', {'images': []})}
        categories = list(data['categories'])
        class_names = {category['id']: str(category['name']) for category in categories}
        info = {'description': 'Boxes corrected in wsod review', **data.get('info', {})}
        renames = self._get_renames(info.get('image_root'))
        reusable = self._entries if class_names == self._class_names else {}
        entries: dict[str, _Entry] = {}
        record_ids = []
        for status, section in sections.items():
            annotations_by_image = defaultdict(list)
            for annotation in section.get('annotations', []):
                annotations_by_image[annotation['image_id']].append(annotation)
                record_ids.append(annotation.get('id'))
            if len({image['id'] for image in section['images']}) < len(section['images']):
                raise ValueError('two images have the same id')
            for image in section['images']:
                name = image['file_name'] = renames.get(image['file_name'], image['file_name'])
                if name in entries:
                    raise ValueError(f'file_name={name!r} is listed twice')
                records = image, annotations_by_image.pop(image['id'], [])
                record_ids.append(image['id'])
                entry = reusable.get(name)
                if not entry or (entry.state.status, entry.image, entry.annotations) != (
                    status,
                    *records,
                ):
                    boxes = tuple(_parse_annotation(record, class_names) for record in records[1])
                    entry = _Entry(ImageState(status, boxes), *records)
                entries[name] = entry
            if annotations_by_image:
                raise ValueError(f'unknown image_id={next(iter(annotations_by_image))!r}')

        category_ids = {name: category_id for category_id, name in class_names.items()}
        last_category_id = _get_max_id(class_names)
        for name in self._results.classes:
            if name not in category_ids:
                last_category_id += 1
                category_ids[name], class_names[last_category_id] = last_category_id, name
                categories.append({'id': last_category_id, 'name': name})
        header = {
            'licenses': [],
            **{key: data[key] for key in data if key not in ('images', 'annotations', 'drafts')},
            'info': {**info, 'image_root': str(self._results.root)},
            'categories': categories,
        }
        self._header_json = json.dumps(header).encode()
        self._entries, self._last_id = entries, _get_max_id(record_ids)
        self._class_names, self._category_ids = class_names, category_ids

    def _get_renames(self, stored_root: str | None) -> dict[str, str]:
        """Map names relative to ``stored_root`` to the names of the same files in ``results``.

        The root is the images' common directory, so it changes if the data set gains a directory.
        """
        root = self._results.root
        if stored_root is None or Path(stored_root) == root:
            return {}
        return {
            (root / name).relative_to(stored_root).as_posix(): name
            for name in self._results.names
            if (root / name).is_relative_to(stored_root)
        }


def _parse_annotation(annotation: dict[str, Any], class_names: dict[Any, str]) -> Box:
    x, y, width, height = map(float, annotation['bbox'])
    return Box(parse_bbox((x, y, x + width, y + height)), class_names[annotation['category_id']])


def _get_max_id(ids: Iterable[Any]) -> int:
    """Return the largest integer in ``ids``. COCO files may also store integer ids as strings."""
    return max((int(value) for value in ids if str(value).isdecimal()), default=0)
