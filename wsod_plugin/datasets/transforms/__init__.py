"""Pipeline transforms.

Proposals stay in the original image's pixels until ``PackTagInputs``, which projects them by the
``homography_matrix`` that mmdet's geometric transforms record.

A transform with ``needs_pixels = False`` also runs when cached features replace the image.
"""

from .packing import PackTagInputs
from .pixels import LoadUprightImage, ResizeToGrid
from .proposals import GenerateProposals
from .sub_images import NcutSubImages

__all__ = [
    'GenerateProposals',
    'LoadUprightImage',
    'NcutSubImages',
    'PackTagInputs',
    'ResizeToGrid',
]
