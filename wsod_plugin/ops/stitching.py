"""Merging the maps of an image's crops into one map of the image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .bboxes import project_bboxes

_OUTSIDE_WEIGHT = 1e-6


def stitch_maps(maps: Tensor, matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample V×C×h×w maps to one C×H×W map, with the mean where they overlap.

    A cell that no map covers takes the mean of the maps' nearest edge values.

    Args:
        maps: The crops' maps.
        matrices: V×3×3, from the output's coordinates to each map's, both in [0, 1].
        size: H and W.
    """
    ys, xs = torch.meshgrid(
        [(torch.arange(side, device=maps.device) + 0.5) / side for side in size], indexing='ij'
    )
    centers = torch.stack([xs, ys, xs, ys], dim=2)
    grids = 2 * project_bboxes(centers, matrices[:, None, None])[..., :2] - 1
    samples = F.grid_sample(maps.float(), grids, padding_mode='border', align_corners=False)
    weights = (grids.abs().amax(3) <= 1)[:, None] + _OUTSIDE_WEIGHT
    return (samples * weights).sum(0) / weights.sum(0)
