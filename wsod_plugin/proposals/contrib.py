"""Access to OpenCV's contrib modules, which another OpenCV package may have overwritten."""

from typing import Any

import cv2

from ..errors import InputError


def get_ximgproc() -> Any:
    """Return ``cv2.ximgproc``. Raises ``InputError`` with the repair command if it is missing."""
    module = getattr(cv2, 'ximgproc', None)
    if not hasattr(module, 'createEdgeBoxes'):
        raise InputError(
            "This method needs OpenCV's contrib modules, which are missing or overwritten by "
            'opencv-python. Repair: '
            'pip install --force-reinstall --no-deps opencv-contrib-python-headless'
        )
    return module
