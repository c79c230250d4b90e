"""Box geometry."""

import torch
from torch import Tensor

from .tensor_utils import new_tensor_async

EPS = 1e-6
_MIN_SIDE = 0.2  # In cells.
_RANK_SCALE = 50


def bbox_area(bboxes: Tensor) -> Tensor:
    """Return the areas of ...×4 boxes."""
    return (bboxes[..., 2] - bboxes[..., 0]) * (bboxes[..., 3] - bboxes[..., 1])


def bbox_intersection(bboxes1: Tensor, bboxes2: Tensor) -> Tensor:
    """Return the ...×N×M intersection areas of ...×N×4 and ...×M×4 boxes."""
    a = [side[..., None] for side in bboxes1.unbind(-1)]
    b = [side.contiguous()[..., None, :] for side in bboxes2.unbind(-1)]
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    return width * (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)


def compute_containment_mask(bboxes: Tensor, min_ratio: float) -> Tensor:
    """Return N×N booleans: whether over ``min_ratio`` of a row's box lies in a column's box."""
    return bbox_intersection(bboxes, bboxes) > min_ratio * bbox_area(bboxes)[:, None]


def bbox_iou(bboxes1: Tensor, bboxes2: Tensor) -> Tensor:
    """Return ...×N×M IoUs; 0, not NaN, for boxes without area."""
    intersection = bbox_intersection(bboxes1, bboxes2)
    union = bbox_area(bboxes1)[..., None] + bbox_area(bboxes2)[..., None, :] - intersection
    return intersection / union.clamp(min=EPS)


def clip_bboxes(bboxes: Tensor, height: float, width: float) -> Tensor:
    """Clip ...×4 boxes to an image or a feature map."""
    limits = new_tensor_async([width, height, width, height], bboxes)
    return torch.minimum(bboxes.clamp(min=0), limits)


def scale_bboxes(bboxes: Tensor, factor: float = 1, margin: float = 0) -> Tensor:
    """Scale ...×4 boxes about their centers by ``factor``, then add ``margin`` on every side."""
    offsets = (bboxes[..., 2:] - bboxes[..., :2]) * ((factor - 1) / 2) + margin
    return bboxes + torch.cat([-offsets, offsets], dim=-1)


def flip_bboxes(bboxes: Tensor, width: float) -> Tensor:
    """Flip N×4 boxes horizontally in an image of that ``width``."""
    x1, y1, x2, y2 = bboxes.unbind(1)
    return torch.stack([width - x2, y1, width - x1, y2], dim=1)


def sample_bboxes(bboxes: Tensor, num_samples: int) -> Tensor:
    """Sample at most ``num_samples`` of N×4 boxes without replacement."""
    return bboxes[torch.randperm(len(bboxes))[:num_samples].to(bboxes.device, non_blocking=True)]


def compute_rank_prior(ranks: Tensor, power: float) -> Tensor:
    """Return N×1 weights that are 1 at rank 0 and decay with N proposals' ``ranks``."""
    return (1 + ranks[:, None] / _RANK_SCALE) ** -power


def demote_secondary_scores(scores: Tensor) -> Tensor:
    """Multiply each of N×K scores by its ratio to the highest of its class.

    This ranks a class's secondary boxes behind the top boxes of other images.
    """
    return scores.square() / scores.amax(0).clamp(min=EPS)


def _get_side_lengths(bboxes: Tensor) -> Tensor:
    return (bboxes[:, 2:] - bboxes[:, :2]).clamp(min=_MIN_SIDE).repeat(1, 2)


def decode_edge_deltas(bboxes: Tensor, deltas: Tensor) -> Tensor:
    """Shift each edge of N×4 boxes by a fraction of the width or height. Edges never cross."""
    shifted = bboxes + deltas * _get_side_lengths(bboxes)
    top_left = shifted[:, :2]
    return torch.cat([top_left, shifted[:, 2:].maximum(top_left + _MIN_SIDE)], dim=1)


def encode_edge_deltas(bboxes: Tensor, targets: Tensor) -> Tensor:
    """Return the deltas with which ``decode_edge_deltas`` maps N×4 boxes to ``targets``."""
    return (targets - bboxes) / _get_side_lengths(bboxes)


def vote_bboxes(bboxes: Tensor, voters: Tensor, weights: Tensor, iou_thr: float) -> Tensor:
    """Replace each of M×4 boxes by the mean of the N×4 ``voters`` above ``iou_thr`` with it.

    ``weights`` is M×N. A box without a voter of positive weight is returned unchanged.
    """
    weights = weights * (bbox_iou(bboxes, voters) > iou_thr)
    totals = weights.sum(1, keepdim=True)
    with torch.autocast(voters.device.type, enabled=False):
        return ((weights / totals) @ voters).where(totals > 0, bboxes)


def project_bboxes(bboxes: Tensor, matrix: Tensor) -> Tensor:
    """Map ...×4 boxes by a 3×3 matrix, or one per box, that scales, shifts, flips or transposes."""
    x, y = bboxes[..., 0::2], bboxes[..., 1::2]
    # Elementwise, because autocast would round a matrix product to whole pixels or worse.
    xs, ys = (
        matrix[..., row, 0:1] * x + matrix[..., row, 1:2] * y + matrix[..., row, 2:3]
        for row in (0, 1)
    )
    return torch.stack([xs.amin(-1), ys.amin(-1), xs.amax(-1), ys.amax(-1)], dim=-1)
