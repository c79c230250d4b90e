"""Selective search (Uijlings et al. 2013): ours, and OpenCV's as the reference."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ..utils.images import limit_long_side
from .contrib import get_ximgproc
from .registry import PROPOSAL_GENERATORS
from .working_size import (
    MAX_WORKING_SIDE,
    convert_xywh_to_xyxy,
    prepare_working_image,
    rescale_bboxes,
)


class _Strategy(NamedTuple):
    color_space: int
    long_side: int
    sigma: float
    scales: tuple[tuple[int, int], ...]  # Felzenszwalb's k, and the minimum region area.


# Low-resolution strategies are cheap and diverse, which adds more recall than resolution does.
_STRATEGIES = (
    _Strategy(cv2.COLOR_BGR2HSV, 320, 0.8, ((100, 20), (300, 40))),
    _Strategy(cv2.COLOR_BGR2Lab, 320, 0.6, ((50, 12), (150, 25))),
    _Strategy(cv2.COLOR_BGR2RGB, 240, 0.5, ((150, 10),)),
    _Strategy(cv2.COLOR_BGR2Lab, 200, 0.4, ((80, 8),)),
    _Strategy(cv2.COLOR_BGR2HSV, 200, 0.4, ((150, 10),)),
    _Strategy(cv2.COLOR_BGR2Lab, 140, 0.3, ((150, 5),)),
)
_MIN_SIDE_RATIO = 0.028  # Of the image's long side.
_DUPLICATE_IOU_THR = 0.85


@PROPOSAL_GENERATORS.register_module()
def selective_search(image: np.ndarray, max_boxes: int = 2000) -> np.ndarray:
    """Return selective search proposals. The output is deterministic.

    Args:
        image: H×W×3 BGR uint8.
        max_boxes: The maximum number of boxes.

    Returns:
        N×4 float32 ``x1, y1, x2, y2``, best first.
    """
    from .grouping import remove_duplicate_bboxes  # Numba is slow to import.

    working_image = prepare_working_image(image, max_boxes, MAX_WORKING_SIDE)
    hierarchies = [
        bboxes for strategy in _STRATEGIES for bboxes in _build_hierarchies(working_image, strategy)
    ]
    bboxes = np.concatenate(hierarchies)
    depth = np.concatenate([np.arange(1, len(bboxes) + 1) for bboxes in hierarchies])
    sides = bboxes[:, 2:] - bboxes[:, :2]
    min_sides = np.minimum(
        _MIN_SIDE_RATIO * max(working_image.shape), np.divide(working_image.shape[1::-1], 2)
    )

    # Section 3.3 ranks by depth in the hierarchy times a random number, so that some small boxes
    # rank high. The aspect ratio is a further factor: elongated boxes are seldom objects.
    rank_noise = np.sqrt(np.random.default_rng(0).random(len(depth)))
    order = np.argsort(depth * rank_noise * sides.max(axis=1) / sides.min(axis=1))
    bboxes = bboxes[order[(sides >= min_sides).all(axis=1)[order]]]
    return rescale_bboxes(
        bboxes[remove_duplicate_bboxes(bboxes, _DUPLICATE_IOU_THR, max_boxes)],
        working_image.shape,
        image.shape,
    )


def _build_hierarchies(image: np.ndarray, strategy: _Strategy) -> Iterator[np.ndarray]:
    from .grouping import compute_histogram_bins, describe_regions, group_regions
    from .segmentation import build_sorted_edges, segment_graph

    working_image = limit_long_side(image, strategy.long_side)
    height, width = working_image.shape[:2]
    colors = cv2.cvtColor(working_image, strategy.color_space).astype(np.float32)
    colors = cv2.GaussianBlur(colors, (0, 0), strategy.sigma).clip(0, 255)
    endpoints, distances = build_sorted_edges(colors)
    bins = compute_histogram_bins(colors)
    for k, min_size in strategy.scales:
        labels, boundary_edges = segment_graph(
            endpoints, distances, height * width, float(k), min_size
        )
        regions = describe_regions(labels.reshape(height, width), bins)
        for use_color in (True, False):
            yield rescale_bboxes(
                group_regions(*regions, boundary_edges, use_color), working_image.shape, image.shape
            )


@PROPOSAL_GENERATORS.register_module()
def opencv_selective_search(image: np.ndarray, max_boxes: int = 2000) -> np.ndarray:
    """Return the proposals of OpenCV's fast mode. Their order is not deterministic."""
    working_image = prepare_working_image(image, max_boxes, MAX_WORKING_SIDE)
    search = get_ximgproc().segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(working_image)
    search.switchToSelectiveSearchFast()
    return rescale_bboxes(
        convert_xywh_to_xyxy(search.process()[:max_boxes]), working_image.shape, image.shape
    )
