"""The components that a config assembles into a detector."""

from .. import compat  # noqa: F401  (mmdet.models needs it.)
from . import (
    backbones,
    data_preprocessors,
    detectors,
    image_heads,
    losses,
    miners,
    roi_heads,
    task_modules,
)

__all__ = [
    'backbones',
    'data_preprocessors',
    'detectors',
    'image_heads',
    'losses',
    'miners',
    'roi_heads',
    'task_modules',
]
