"""The review status and boxes of one image, and the merge of concurrent edits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError

UNREVIEWED = 'unreviewed'  # The model's boxes. Retraining replaces them.
DRAFT = 'draft'  # Edited but possibly incomplete. Retraining neither uses nor replaces the boxes.
ACCEPTED = 'accepted'  # Complete. Retraining uses the boxes as ground truth.
DECIMALS = 2


@dataclass(frozen=True)
class Box:
    """``x1, y1, x2, y2`` in pixels, and a class name. Equality ignores ``score``."""

    bbox: tuple[float, ...]
    label: str
    score: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ImageState:
    """The ``boxes`` of an image and its ``status``: UNREVIEWED, DRAFT or ACCEPTED."""

    status: str
    boxes: tuple[Box, ...]

    def to_json(self) -> dict[str, Any]:
        return {'status': self.status, 'boxes': [vars(box) for box in self.boxes]}


def parse_bbox(coordinates: Iterable[Any]) -> tuple[float, ...]:
    """Return four finite numbers, rounded to ``DECIMALS``, or raise ValueError or TypeError."""
    bbox = tuple(round(float(value), DECIMALS) for value in coordinates)
    if len(bbox) != 4 or not all(map(math.isfinite, bbox)):
        raise ValueError(f'bbox={list(bbox)} must be four finite numbers')
    return bbox


def parse_state(data: Any) -> ImageState:
    """Invert ``ImageState.to_json``, without the scores. Raise InputError for other ``data``."""
    try:
        if data['status'] not in (UNREVIEWED, DRAFT, ACCEPTED):
            raise ValueError(f'unknown status={data["status"]!r}')
        boxes = [Box(parse_bbox(box['bbox']), str(box['label'])) for box in data['boxes']]
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f'Invalid image state: {error!r}') from error
    return ImageState(data['status'], tuple(boxes))


def clip_boxes(boxes: Iterable[Box], height: int, width: int) -> tuple[Box, ...]:
    """Clip ``boxes`` to the image, and drop duplicates and those that have no area left."""
    clipped = []
    for box in boxes:
        limits = zip(box.bbox, (width, height, width, height), strict=True)
        x1, y1, x2, y2 = (min(max(value, 0), limit) for value, limit in limits)
        if x1 < x2 and y1 < y2:
            clipped.append(replace(box, bbox=(x1, y1, x2, y2)))
    return tuple(dict.fromkeys(clipped))


def merge_states(base: ImageState, edited: ImageState, stored: ImageState) -> ImageState:
    """Apply the change from ``base`` to ``edited`` to ``stored``, which another tab may have set.

    The merge is idempotent, so a client may repeat a request whose response was lost. If both
    sides changed the same box, both versions are kept. An edit cannot accept or reset boxes that
    its client has not displayed, nor withdraw an acceptance that it has not displayed.
    """
    # Retraining may have replaced unreviewed boxes. The edit refers to those that were displayed.
    if stored == base or stored.status == UNREVIEWED:
        return edited
    removed = set(base.boxes) - set(edited.boxes)
    added = set(edited.boxes) - set(base.boxes) - set(stored.boxes)
    boxes = [box for box in stored.boxes if box not in removed]
    boxes += [box for box in edited.boxes if box in added]
    if base.status != ACCEPTED == edited.status and set(boxes) == set(edited.boxes):
        return edited
    if base.status == ACCEPTED and edited.status != ACCEPTED:
        return ImageState(DRAFT, tuple(boxes))
    return ImageState(stored.status, tuple(boxes))
