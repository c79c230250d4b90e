"""PCL's miner (Tang et al. 2018)."""

from dataclasses import dataclass

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...ops.bboxes import bbox_iou
from .seeds import Seeds

_KMEANS_STEPS = 10


def select_top_group(scores: Tensor) -> Tensor:
    """Return a mask of the T×N scores in the highest of three k-means groups of each row.

    The centers start at the row's lowest score, its highest, and halfway between.
    """
    ordered = scores.sort(1).values
    totals = torch.nn.functional.pad(ordered.double().cumsum(1), (1, 0))
    low, high = ordered[:, :1], ordered[:, -1:]
    centers = torch.cat([low, (low + high) / 2, high], dim=1)
    for _ in range(_KMEANS_STEPS):
        splits = torch.searchsorted(ordered, (centers[:, :-1] + centers[:, 1:]) / 2)
        ends = torch.nn.functional.pad(splits, (1, 1))
        ends[:, -1] = scores.shape[1]
        sizes, sums = ends.diff(dim=1), totals.gather(1, ends).diff(dim=1)
        centers = torch.where(sizes > 0, (sums / sizes).to(centers.dtype), centers)
    return scores >= torch.minimum(centers[:, 1:].mean(1, keepdim=True), high)


@MODELS.register_module()
@dataclass
class ClusterMiner:
    """The centers of the graph of each tag's best proposals.

    The best-connected box becomes a center, with its neighbors' top score, and they all leave the
    graph. This repeats until it is empty, and the ``max_num_centers`` best centers are kept.
    """

    iou_thr: float = 0.4
    max_num_centers: int = 5

    def __call__(self, proposals: Tensor, scores: Tensor) -> Seeds:
        remaining = select_top_group(scores.T.contiguous())
        # All tags use one graph, of the boxes that are in the top group of any tag.
        is_candidate = remaining.any(0)
        bboxes, scores, remaining = (
            proposals[is_candidate],
            scores[is_candidate].T,
            remaining[:, is_candidate],
        )
        adjacency = (bbox_iou(bboxes, bboxes) > self.iou_thr).fill_diagonal_(True)
        edges = adjacency.float()
        center_scores = torch.full_like(scores, -1)
        with torch.autocast(bboxes.device.type, enabled=False):
            while remaining.any():
                degree, center = ((remaining.float() @ edges) * remaining).max(1, keepdim=True)
                # Once only isolated boxes remain, each is its own center, all in one step.
                isolated = remaining & (degree == 1)
                members = adjacency[center[:, 0]] & remaining
                top = scores.masked_fill(~members, -1).amax(1, keepdim=True)
                center_scores.scatter_reduce_(1, center, top, 'amax')
                center_scores = torch.where(isolated, scores, center_scores)
                remaining = remaining & ~members & ~isolated
        best, rows = center_scores.topk(min(self.max_num_centers, len(bboxes)))
        tag_inds, ranks = (best >= 0).nonzero(as_tuple=True)
        return Seeds(bboxes[rows[tag_inds, ranks]], tag_inds, best[tag_inds, ranks])
