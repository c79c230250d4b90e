"""Loading and resizing the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...utils.images import read_image, resize

ResultsDict = dict[str, Any]


def get_homography_matrix(results: ResultsDict) -> np.ndarray:
    """Return the 3×3 matrix from the original image's pixels to those of ``results['img']``."""
    return results.get('homography_matrix', np.eye(3, dtype=np.float32))


@TRANSFORMS.register_module()
@dataclass
class LoadUprightImage(BaseTransform):
    """Read ``img_path`` as BGR, from any color mode, rotated by its EXIF orientation."""

    def transform(self, results: ResultsDict) -> ResultsDict:
        image = read_image(results['img_path'])
        shapes = {'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]}
        return {**results, **shapes, 'img': image}


@TRANSFORMS.register_module()
@dataclass
class ResizeToGrid(BaseTransform):
    """Resize so that the backbone's cells tile the image exactly, with nearly the same aspect.

    Args:
        long_side: The long side, or its limit if ``short_side`` is given.
        stride: Both sides become multiples of this.
        short_side: The short side, or several to sample one from.
    """

    long_side: int
    stride: int
    short_side: int | Sequence[int] | None = None

    @property
    def is_random(self) -> bool:
        return np.size(self.short_side) > 1  # type: ignore[arg-type]

    def transform(self, results: ResultsDict) -> ResultsDict:
        shape = results['img'].shape[:2]
        scale = self.long_side / max(shape)
        if self.short_side is not None:
            scale = min(scale, np.random.choice(np.atleast_1d(self.short_side)) / min(shape))
        height, width = (max(1, round(side * scale / self.stride)) * self.stride for side in shape)
        factors = (width / shape[1], height / shape[0])
        return {
            **results,
            'img': resize(results['img'], height, width),
            'img_shape': (height, width),
            'scale_factor': factors,
            'homography_matrix': np.diag([*factors, 1]).astype(np.float32)
            @ get_homography_matrix(results),
        }
