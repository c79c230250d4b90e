"""The state of a review: the model's results, overlaid with the user's corrections."""

import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import apis
from ..datasets.formats.detections import DETECTIONS_NAME
from ..errors import InputError
from ..structures.results import ImageResult
from .corrections import CorrectionStore
from .image_state import (
    ACCEPTED,
    DRAFT,
    UNREVIEWED,
    Box,
    ImageState,
    clip_boxes,
    merge_states,
    parse_bbox,
)
from .order import compute_review_order


class UnknownImageError(InputError):
    """An image id is not in the data set."""


class ReviewSession:
    """Thread-safe access to one output directory of ``wsod label``.

    Clients identify an image by a hash of the directory and its name. The id is stable across
    restarts and retraining, and a stale tab cannot edit another directory served on the same port.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._lock = threading.Lock()
        self._reload_lock = threading.Lock()
        self._training_names: set[str] = set()
        self._load_results()

    def _get_results_signature(self) -> str:
        with suppress(OSError):
            status = (self.directory / DETECTIONS_NAME).stat()
            return f'{status.st_ino}-{status.st_size}-{status.st_mtime_ns}'
        return ''

    def _load_results(self) -> None:
        signature = self._get_results_signature()
        results = apis.load_results(self.directory)
        indices = {}
        for index in compute_review_order(results):
            key = os.fsencode(f'{self.directory}\0{results.names[index]}')
            indices[hashlib.sha256(key).hexdigest()[:16]] = index
        store = CorrectionStore(self.directory, results)
        with self._lock:
            self._results, self._indices, self._store = results, indices, store
            self._results_revision = signature

    def reload_results(self) -> None:
        """Load the results again if retraining, in any process, has replaced them."""
        with self._reload_lock:
            if self._get_results_signature() not in ('', self._results_revision):
                self._load_results()

    def get_revisions(self) -> dict[str, str]:
        """Return tokens that change with the model's results and with the corrections."""
        with self._lock:
            self._store.refresh()
            return {'results': self._results_revision, 'corrections': self._store.revision}

    def get_index(self) -> dict[str, Any]:
        """Return the classes and a summary of every image, in review order."""
        with self._lock:
            self._store.refresh()
            results, store, indices = self._results, self._store, self._indices
            revisions = {'results': self._results_revision, 'corrections': store.revision}
        # Built outside the lock, so that a concurrent edit does not wait for it.
        images = []
        for image_id, index in indices.items():
            name, result = results.names[index], results.images[index]
            if state := store.get_state(name):
                status, labels = state.status, {box.label for box in state.boxes}
            else:
                status = ACCEPTED if result.is_trusted else UNREVIEWED
                labels = {results.classes[label] for label in result.labels.tolist()}
            images.append(
                {
                    'id': image_id,
                    'name': name,
                    'height': result.height,
                    'width': result.width,
                    'status': status,
                    'labels': sorted(labels),
                }
            )
        return {
            'name': self.directory.name,
            'classes': results.classes,
            'revisions': revisions,
            'images': images,
        }

    def get_image_file(self, image_id: str) -> tuple[Path, tuple[int, int]]:
        """Return the image's path, and the height and width that its boxes assume."""
        with self._lock:
            index = self._find_index(image_id)
            root, name = self._results.root, self._results.names[index]
            result = self._results.images[index]
        # The comparison is lexical, because data sets often consist of symbolic links.
        path = Path(os.path.normpath(root / name))
        if not path.is_relative_to(os.path.normpath(root)):
            raise UnknownImageError(f'file_name={name!r} is outside the image root {root}')
        return path, (result.height, result.width)

    def get_state(self, image_id: str) -> dict[str, Any]:
        """Return the image's ``state`` and the ``original`` state that a reset restores."""
        with self._lock:
            return self._describe_image(self._find_index(image_id))

    def save_edit(self, image_id: str, base: ImageState, edited: ImageState) -> dict[str, Any]:
        """Merge the change from ``base`` to ``edited`` into the corrections file.

        Returns:
            The fields of ``get_state``, and the corrections' revision before and after the save.
        """
        with self._lock, self._store.lock():
            index = self._find_index(image_id)
            name, result = self._results.names[index], self._results.images[index]
            for box in edited.boxes:
                if not self._store.has_class(box.label):
                    raise InputError(f'label={box.label!r} is not a class of {self.directory}')
                if not clip_boxes([box], result.height, result.width):
                    raise InputError(f'bbox={list(box.bbox)} has no area inside {name}')
            edited = replace(edited, boxes=clip_boxes(edited.boxes, result.height, result.width))
            state = merge_states(base, edited, self._get_current_state(index))
            if state.status == UNREVIEWED and (result.is_trusted or name in self._training_names):
                # Without an entry, the image would revert to the trusted boxes in the results.
                state = replace(state, status=DRAFT)
            previous_revision = self._store.revision
            self._store.save_states({index: state})
            return {
                **self._describe_image(index),
                'previous_revision': previous_revision,
                'revision': self._store.revision,
            }

    def prepare_retraining(self) -> None:
        """Add trusted images that came from an earlier ``--boxes`` file to the corrections.

        Raises:
            InputError: No image is accepted.
        """
        with self._lock, self._store.lock():
            names = self._results.names
            missing_states = {
                index: self._get_original_state(result)
                for index, result in enumerate(self._results.images)
                if result.is_trusted and not self._store.get_state(names[index])
            }
            if missing_states:
                self._store.save_states(missing_states)
            self._training_names = {
                name
                for name in names
                if (state := self._store.get_state(name)) and state.status == ACCEPTED
            }
            if not self._training_names:
                raise InputError('Retraining uses accepted images only. Accept at least one.')

    def _find_index(self, image_id: str) -> int:
        if image_id not in self._indices:
            raise UnknownImageError(f'{self.directory} has no image with id={image_id!r}')
        return self._indices[image_id]

    def _get_original_state(self, result: ImageResult) -> ImageState:
        rows = zip(result.bboxes, result.labels.tolist(), result.scores.tolist(), strict=True)
        boxes = [
            Box(
                parse_bbox(bbox), self._results.classes[label], None if result.is_trusted else score
            )
            for bbox, label, score in rows
        ]
        status = ACCEPTED if result.is_trusted else UNREVIEWED
        return ImageState(status, clip_boxes(boxes, result.height, result.width))

    def _get_current_state(self, index: int) -> ImageState:
        result = self._results.images[index]
        if state := self._store.get_state(self._results.names[index]):
            return replace(state, boxes=clip_boxes(state.boxes, result.height, result.width))
        return self._get_original_state(result)

    def _describe_image(self, index: int) -> dict[str, Any]:
        return {
            'state': self._get_current_state(index).to_json(),
            'original': self._get_original_state(self._results.images[index]).to_json(),
        }
