"""Conversion of masks to polygons."""

import cv2
import numpy as np

_UPSAMPLING = 4
_TOLERANCE = 1.0  # In upsampled pixels.


def mask_to_polygons(mask: np.ndarray, height: int, width: int) -> list[np.ndarray]:
    """Return the outer contours, largest first, of a mask that spans a ``height``×``width`` image.

    Each is a P×2 array of ``x, y`` in the image's pixels, with P >= 3.
    """
    upsampled = cv2.resize(mask.astype(np.float32), None, fx=_UPSAMPLING, fy=_UPSAMPLING) >= 0.5
    contours = cv2.findContours(upsampled.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[
        0
    ]
    contours = sorted(contours, key=cv2.contourArea, reverse=True)
    polygons = [cv2.approxPolyDP(contour, _TOLERANCE, True)[:, 0] for contour in contours]
    scale = np.divide((width, height), upsampled.shape[::-1])
    return [((points + 0.5) * scale).astype(np.float32) for points in polygons if len(points) >= 3]
