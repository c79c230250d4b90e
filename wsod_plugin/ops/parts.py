"""Lowering the scores of boxes around an object's part."""

import torch
from torch import Tensor

from .bboxes import bbox_area, compute_containment_mask

_MIN_CONTAINMENT = 0.85
_MAX_AREA_RATIO = 0.5
_CLASSES_PER_CHUNK = 32  # Bounds the memory of the N×N×K comparison.


def penalize_parts(bboxes: Tensor, scores: Tensor, penalty: float) -> Tensor:
    """Lower the N×K scores of those of N×4 boxes that a larger box encloses. It is traceable.

    A box encloses another if it holds 85% of it and has over twice its area. A score is multiplied
    by ``1 - penalty * r``, where r is the class's highest score among the enclosing boxes, divided
    by its highest among all. So a whole that scores almost as much as its part overtakes it.
    """
    areas = bbox_area(bboxes)
    is_smaller = areas[:, None] < _MAX_AREA_RATIO * areas
    is_enclosed = compute_containment_mask(bboxes, _MIN_CONTAINMENT) & is_smaller
    ratios = (scores / scores.amax(0).clamp(min=torch.finfo(scores.dtype).tiny)).T
    ratios = ratios.contiguous()  # Otherwise the product is strided, and its maximum is slow.
    weights = is_enclosed.to(scores.dtype)
    enclosing_ratios = [
        (chunk[:, None] * weights).amax(2) for chunk in ratios.split(_CLASSES_PER_CHUNK)
    ]
    return scores * (1 - penalty * torch.cat(enclosing_ratios).T)
