"""Losses of a refinement stage's N×(K+1) logits. The last class is the background."""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..task_modules.assigner import AssignResult


@MODELS.register_module()
class WeightedProposalLoss(nn.Module):
    """OICR's loss: each RoI's cross-entropy, weighted by its seed's score.

    Args:
        ignore_iou_thr: RoIs whose IoU with every seed is lower are ignored: they may be objects.
    """

    def __init__(self, ignore_iou_thr: float = 0) -> None:
        super().__init__()
        self.ignore_iou_thr = ignore_iou_thr

    def compute_sample_loss(self, logits: Tensor, assign_result: AssignResult) -> Tensor:
        """Return the N unweighted losses."""
        labels = torch.where(assign_result.is_foreground, assign_result.labels, logits.shape[1] - 1)
        return F.cross_entropy(logits, labels, reduction='none')

    def forward(self, logits: Tensor, assign_result: AssignResult) -> Tensor:
        weights = assign_result.scores * (assign_result.max_overlaps >= self.ignore_iou_thr)
        return (weights * self.compute_sample_loss(logits, assign_result)).mean()


@MODELS.register_module()
class ClusterLoss(WeightedProposalLoss):
    """PCL's loss: -log of a cluster's mean probability, times its seed's score and its size."""

    def compute_sample_loss(self, logits: Tensor, assign_result: AssignResult) -> Tensor:
        losses = super().compute_sample_loss(logits, assign_result)
        num_rois = len(losses)
        # Each background RoI is a cluster of its own, with an id below those of the seeds.
        roi_inds = torch.arange(num_rois, device=losses.device)
        ids = torch.where(assign_result.is_foreground, assign_result.gt_inds + num_rois, roi_inds)
        ids = ids.unique(return_inverse=True)[1]
        # The mean is taken relative to the cluster's lowest loss, so that it cannot underflow.
        minima = losses.new_zeros(num_rois).scatter_reduce(
            0, ids, losses.detach(), 'amin', include_self=False
        )
        means = losses.new_ones(num_rois).scatter_reduce(
            0, ids, (minima[ids] - losses).exp(), 'mean', include_self=False
        )
        return (minima - means.log())[ids]
