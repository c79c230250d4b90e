"""EdgeBoxes (Zitnick and Dollár 2014) through OpenCV, with or without a trained edge model."""

import functools
from typing import Any

import cv2
import numpy as np

from ..errors import InputError
from .contrib import get_ximgproc
from .registry import PROPOSAL_GENERATORS
from .working_size import convert_xywh_to_xyxy, prepare_working_image, rescale_bboxes

_LONG_SIDE = 250
_ALPHA = 0.65
_MIN_AREA = 200
_MIN_MAG = 0.2
_MIN_IMAGE_SIDE = 8  # OpenCV's search reads out of bounds on a narrower image.


@PROPOSAL_GENERATORS.register_module()
def edge_boxes(image: np.ndarray, max_boxes: int = 2000, model: str | None = None) -> np.ndarray:
    """Return EdgeBoxes proposals, ranked by the contours that they wholly enclose.

    Args:
        image: H×W×3 BGR uint8.
        max_boxes: The maximum number of boxes.
        model: A structured-edge model in OpenCV's format. Without it, edges are color gradients.

    Returns:
        N×4 float32 ``x1, y1, x2, y2``, best first. Without edges, one box covers the image.
    """
    working_image = prepare_working_image(image, max_boxes, _LONG_SIDE)
    height, width = working_image.shape[:2]
    bboxes = np.empty((0, 4), np.float32)
    if min(height, width) >= _MIN_IMAGE_SIDE:
        edges, normals = (
            _compute_structured_edges(working_image, model)
            if model
            else compute_gradient_edges(working_image)
        )
        search = get_ximgproc().createEdgeBoxes(
            maxBoxes=max_boxes, alpha=_ALPHA, minBoxArea=_MIN_AREA, edgeMinMag=_MIN_MAG
        )
        # OpenCV keeps the 1-based positions of the MATLAB original.
        bboxes = convert_xywh_to_xyxy(search.getBoundingBoxes(edges, normals)[0]) - 1
    if len(bboxes) == 0:
        bboxes = np.array([[0, 0, width, height]])
    return rescale_bboxes(bboxes, working_image.shape, image.shape)


def compute_gradient_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return thinned Sobel edges of the strongest Lab channel, and their normals in [0, π)."""
    lab = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2Lab), (0, 0), 1)
    dx, dy = cv2.Sobel(lab, cv2.CV_16S, 1, 0), cv2.Sobel(lab, cv2.CV_16S, 0, 1)
    edge_mask = cv2.Canny(dx, dy, 1, 1, L2gradient=True) > 0
    magnitude = np.hypot(dx, dy, dtype=np.float32)
    channel = magnitude.argmax(axis=2)[..., None]
    dx, dy, magnitude = (np.take_along_axis(a, channel, 2)[..., 0] for a in (dx, dy, magnitude))
    max_magnitude = max(float(np.percentile(magnitude, 99)), 1)
    normals = np.arctan2(dy, dx, dtype=np.float32) % np.float32(np.pi)
    return np.minimum(magnitude / max_magnitude, 1) * edge_mask, normals


def _compute_structured_edges(image: np.ndarray, model: str) -> tuple[np.ndarray, np.ndarray]:
    detector = _load_edge_model(model)
    edges = detector.detectEdges(cv2.cvtColor(image, cv2.COLOR_BGR2RGB).astype(np.float32) / 255)
    normals = detector.computeOrientation(edges)
    return detector.edgesNms(edges, normals), normals


@functools.cache
def _load_edge_model(path: str) -> Any:
    try:
        return get_ximgproc().createStructuredEdgeDetection(path)
    except cv2.error as error:
        raise InputError(f'{path}: not a structured-edge model that OpenCV can read') from error
