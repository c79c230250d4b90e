"""Fast R-CNN's RoI pooling."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import roi_pool

from .tensor_utils import new_tensor_async


def max_pool_regions(features: Tensor, bboxes: Tensor, size: int) -> Tensor:
    """Pool C×H×W features over N×4 boxes in cells, to N×C×size×size."""
    # Fast R-CNN takes the index of a box's last cell, not its far edge.
    inclusive = (bboxes - new_tensor_async([0, 0, 1, 1], bboxes)).float()
    if features.device.type != 'cpu' or torch.jit.is_tracing():
        return roi_pool(features[None].float(), [inclusive], size)
    from .binned_max import BinnedMax  # Numba is slow to import.

    rounded = (inclusive + inclusive.sign() / 2).trunc()  # Halves round away from zero, as in C.
    rows = _compute_bins(rounded[:, 1::2], size, features.shape[1])
    columns = _compute_bins(rounded[:, 0::2], size, features.shape[2])
    cells = features.movedim(0, 2).float().contiguous()
    return BinnedMax.apply(cells, rows, columns).movedim(3, 1)


def _compute_bins(intervals: Tensor, size: int, limit: int) -> np.ndarray:
    """Return each bin's start and stop, N×size×2, from N×2 first and last cell indices."""
    edges = torch.arange(size + 1) * ((intervals.diff() + 1).clamp(min=1) / size)
    bins = torch.stack([edges[:, :-1].floor(), edges[:, 1:].ceil()], dim=2)
    return (bins + intervals[:, :1, None]).clamp(0, limit).long().numpy()
