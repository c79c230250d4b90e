"""Fewer is More's loss."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops.pooling import partial_aggregation
from ..batching import group_indices
from .tag_losses import MultiLabelLoss


@MODELS.register_module()
class PartialAggregationLoss(nn.Module):
    """Eq. 5 in each sub-image, the mean over sub-images, a sigmoid, and the binary log loss.

    Args:
        top: The fraction of a sub-image's regions that count as highest.
        bottom: The fraction that count as lowest. ``top=1, bottom=0`` is full aggregation.
        alpha: The weight of the lowest.
        average: Divide each of Eq. 5's sums by its number of terms. False is the paper's text,
            under which a score grows with the number of proposals and saturates the sigmoid.
    """

    def __init__(
        self, top: float = 0.2, bottom: float = 0.2, alpha: float = 0.5, average: bool = True
    ) -> None:
        super().__init__()
        self.settings = top, bottom, alpha, average
        self.tag_loss = MultiLabelLoss()

    def aggregate(self, scores: Tensor, counts: list[int] | None = None) -> Tensor:
        """Return S×K logits from N×K scores that S sub-images divide by ``counts``."""
        counts = counts or [len(scores)]
        parts = scores.float().split(counts)
        rows: dict[int, Tensor] = {}
        for inds in group_indices(counts):
            group = torch.stack([parts[index] for index in inds], dim=1)
            rows.update(zip(inds, partial_aggregation(group, *self.settings), strict=True))
        return torch.stack([rows[index] for index in range(len(counts))])

    def forward(self, scores: Tensor, tags: Tensor, counts: list[int] | None = None) -> Tensor:
        """Return one image's loss, for multi-hot ``tags``."""
        return self.tag_loss(self.aggregate(scores, counts).mean(0), tags)
