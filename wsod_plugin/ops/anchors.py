"""A fixed grid of anchors, in place of image-dependent proposals."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .bboxes import clip_bboxes


def generate_anchor_grid(
    height: int,
    width: int,
    sides: Sequence[float],
    aspect_ratios: Sequence[float],
    stride_ratio: float,
    min_stride: float,
) -> Tensor:
    """Return N×4 anchors in cells, clipped to a ``height``×``width`` feature map.

    Args:
        height: In cells.
        width: In cells.
        sides: The square roots of the anchors' areas.
        aspect_ratios: Width over height.
        stride_ratio: The largest stride along an axis, as a fraction of the anchor's extent there.
        min_stride: The stride need not be smaller than this.
    """
    anchors = []
    for side in sides:
        for ratio in aspect_ratios:
            extents = side * math.sqrt(ratio), side / math.sqrt(ratio)
            xs, ys = (
                _compute_centers(size, max(stride_ratio * extent, min_stride))
                for size, extent in zip((width, height), extents, strict=True)
            )
            centers = torch.stack(torch.meshgrid(xs, ys, indexing='ij'), dim=2).reshape(-1, 2)
            offsets = torch.tensor(extents) / 2
            anchors.append(torch.cat([centers - offsets, centers + offsets], dim=1))
    return clip_bboxes(torch.cat(anchors), height, width)


def _compute_centers(size: int, stride: float) -> Tensor:
    length = size * torch.ones(())
    num_centers = (length / stride + 1e-3).floor().clamp(min=1)
    return (torch.arange(num_centers.long()) + 0.5) * (length / num_centers)  # type: ignore[call-overload]
