"""The generators search a downscaled image, and return boxes in the full image's pixels."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..utils.images import check_bgr, limit_long_side
from ..utils.limits import MAX_PROPOSALS

MAX_WORKING_SIDE = 640


def check_max_boxes(max_boxes: int) -> None:
    """Raise ``InputError`` unless ``max_boxes`` is from 1 to ``MAX_PROPOSALS``."""
    if not 1 <= max_boxes <= MAX_PROPOSALS:
        raise InputError(f'max_boxes must be from 1 to {MAX_PROPOSALS:,}, not {max_boxes}')


def prepare_working_image(image: np.ndarray, max_boxes: int, long_side: int) -> np.ndarray:
    """Validate a generator's arguments, and return ``image`` downscaled to ``long_side``."""
    check_bgr(image)
    check_max_boxes(max_boxes)
    return limit_long_side(image, long_side)


def rescale_bboxes(
    bboxes: np.ndarray, source_shape: Sequence[int], target_shape: Sequence[int]
) -> np.ndarray:
    """Map N×4 boxes between two sizes of an image, as float32 clipped to ``target_shape``."""
    limits = np.tile(target_shape[1::-1], 2)
    return (bboxes * limits / np.tile(source_shape[1::-1], 2)).clip(0, limits).astype(np.float32)


def convert_xywh_to_xyxy(rectangles: np.ndarray) -> np.ndarray:
    """Convert OpenCV's ``x, y, width, height`` to N×4 ``x1, y1, x2, y2``."""
    bboxes = np.array(rectangles, np.float32).reshape(-1, 4)
    bboxes[:, 2:] += bboxes[:, :2]
    return bboxes
