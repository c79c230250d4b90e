"""The pooling operations of the two papers."""

import torch.nn.functional as F
from torch import Tensor


def compute_learnable_pooling_terms(features: Tensor, kernel: Tensor) -> Tensor:
    """Return ``relu(F · K)``, which SFCM's Eq. 1 sums over space and its Eq. 4 over channels.

    Args:
        features: B×C×H×W.
        kernel: C×h×w, resampled to H×W if the sizes differ.
    """
    kernel = kernel[None]
    if kernel.shape[2:] != features.shape[2:]:
        kernel = F.interpolate(kernel, features.shape[2:], mode='bilinear', align_corners=False)
    return F.relu(features * kernel.to(features.dtype))


def topk_inds_by_ratio(scores: Tensor, ratio: float, largest: bool, dim: int = 0) -> Tensor:
    """Return the indices of the largest or smallest ``ceil(ratio * size)`` scores along ``dim``."""
    # Integer arithmetic is exact, and also applies to a traced size.
    k = (scores.shape[dim] * round(ratio * 10**6) + 10**6 - 1) // 10**6
    return scores.topk(k, dim, largest, sorted=False).indices


def topk_by_ratio(scores: Tensor, ratio: float, largest: bool, dim: int = 0) -> Tensor:
    """Return the scores that ``topk_inds_by_ratio`` selects, unsorted."""
    return scores.gather(dim, topk_inds_by_ratio(scores, ratio, largest, dim))


def partial_aggregation(
    scores: Tensor, top: float, bottom: float = 0, alpha: float = 0, average: bool = False
) -> Tensor:
    """Eq. 5 of Fewer is More: each class's highest scores plus ``alpha`` times its lowest.

    Args:
        scores: N×..., with the classes last. With N = 0 the result is zero.
        top: The fraction of the N that count as highest, rounded up.
        bottom: The fraction that count as lowest.
        alpha: The weight of the lowest.
        average: Take each part's mean, where the paper takes its sum.

    Returns:
        The scores without their first axis.
    """

    def aggregate(ratio: float, largest: bool) -> Tensor:
        selected = topk_by_ratio(scores, ratio, largest)
        return selected.sum(0) / (max(len(selected), 1) if average else 1)

    return (
        aggregate(top, True) + alpha * aggregate(bottom, False) if bottom else aggregate(top, True)
    )
