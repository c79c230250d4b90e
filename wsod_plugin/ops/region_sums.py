"""Sums of a feature map over boxes, at a cost that does not depend on a box's size."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .bboxes import EPS, bbox_area, clip_bboxes, scale_bboxes
from .tensor_utils import new_tensor_async

_MIN_AREA = 0.01  # In cells. Below it, a sum is mostly rounding error.
# For up to this many boxes' bins, two matrix products are faster than an integral image.
_MAX_MATMUL_BBOXES = 256


def compute_region_sums(maps: Tensor, bboxes: Tensor, map_inds: Tensor | None = None) -> Tensor:
    """Sum each channel over each box from an integral image. Cells count by their covered area.

    Args:
        maps: C×H×W, or V×C×H×W with ``map_inds``, of any float type.
        bboxes: ...×4, in cells. The area outside the map counts as zero.
        map_inds: Each box's index among the V maps. It broadcasts to the boxes' leading shape.

    Returns:
        ...×C, in at least float32, also under autocast.
    """
    rows = bboxes.reshape(-1, 4)
    if map_inds is not None:
        map_inds = map_inds.expand(bboxes.shape[:-1]).flatten()
    sums = _sum_grid_bins(maps, rows[:, 0::2], rows[:, 1::2], map_inds)
    return sums.view(*bboxes.shape[:-1], sums.shape[3])


def _sum_grid_bins(
    maps: Tensor, x_edges: Tensor, y_edges: Tensor, map_inds: Tensor | None = None
) -> Tensor:
    """Return the N×L×L×C sums of the maps between N×(L+1) edges on each axis, rows first."""
    maps = maps[None] if map_inds is None else maps
    _, num_channels, height, width = maps.shape
    cells = maps.permute(0, 2, 3, 1).to(torch.promote_types(maps.dtype, torch.float32))
    # Subtracting the mean keeps the integral small, and so its differences accurate.
    mean = cells.detach().mean((0, 1, 2))
    integral = F.pad(cells - mean, (0, 0, 1, 0, 1, 0)).cumsum(1).cumsum(2)

    # Between grid points the integral is bilinear: four lookups for each of four corners.
    xs, x_weights, widths = _get_interpolation_terms(x_edges.to(cells.dtype), width)
    ys, y_weights, heights = _get_interpolation_terms(y_edges.to(cells.dtype), height)
    if map_inds is not None:
        ys = ys + map_inds[:, None, None] * (height + 1)
    inds = (ys[:, :, None, :, None] * (width + 1) + xs[:, None, :, None]).reshape(-1, 16)
    weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None]).reshape(-1, 16)
    table = integral.reshape(-1, num_channels)
    if torch.jit.is_tracing():  # ONNX has no embedding bag.
        sums = (table[inds] * weights[..., None]).sum(1)
    else:
        sums = F.embedding_bag(inds, table, per_sample_weights=weights, mode='sum')
    areas = heights[:, :, None, None] * widths[:, None, :, None]
    return torch.addcmul(sums.view(*areas.shape[:3], num_channels), areas, mean)


def _get_interpolation_terms(edges: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Clip the L intervals between each of N×(L+1) edges to ``size`` cells.

    Returns:
        N×L×4 indices and weights that give the integral's difference over each, and its length.
    """
    edges = edges.clamp(min=0).clamp(max=size)
    lower = edges.floor().clamp(max=size - 1)
    fractions = edges - lower
    inds = torch.stack([lower, lower + 1], dim=2).long()
    weights = torch.stack([1 - fractions, fractions], dim=2)
    return (
        torch.cat([inds[:, :-1], inds[:, 1:]], dim=2),
        torch.cat([-weights[:, :-1], weights[:, 1:]], dim=2),
        edges[:, 1:] - edges[:, :-1],
    )


def compute_bbox_and_ring_means(
    maps: Tensor, bboxes: Tensor, ring: float, map_inds: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Average the maps over N boxes, and over the ring out to ``ring`` times each box's size.

    ``maps`` and ``map_inds`` are as for ``compute_region_sums``.

    Returns:
        The boxes' N×C means, the rings' N×C means and the boxes' N×1 areas, clipped to the map.
    """
    both = clip_bboxes(torch.stack([bboxes, scale_bboxes(bboxes, ring)]), *maps.shape[-2:])
    inner_sums, outer_sums = compute_region_sums(maps, both, map_inds).unbind(0)
    inner_areas, outer_areas = bbox_area(both)[..., None].unbind(0)
    ring_means = (outer_sums - inner_sums) / (outer_areas - inner_areas).clamp(min=_MIN_AREA)
    return inner_sums / inner_areas.clamp(min=_MIN_AREA), ring_means, inner_areas.clamp(min=EPS)


def compute_bin_means(maps: Tensor, bboxes: Tensor, bin_edges: Sequence[float]) -> Tensor:
    """Average each channel in a grid of bins over each box. Outside the map, features are zero.

    Args:
        maps: C×H×W.
        bboxes: N×4.
        bin_edges: L + 1 fractions of a box's side, which may lie outside [0, 1].

    Returns:
        N×L×L×C, rows first.
    """
    num_channels, height, width = maps.shape
    ratios = new_tensor_async(bin_edges, bboxes)
    edges = torch.lerp(bboxes[:, :2, None], bboxes[:, 2:, None], ratios)
    lengths = (edges[..., 1:] - edges[..., :-1]).clamp(min=EPS)
    if not torch.jit.is_tracing() and len(bboxes) > _MAX_MATMUL_BBOXES:
        areas = lengths[:, 1, :, None, None] * lengths[:, 0, None, :, None]
        return _sum_grid_bins(maps, edges[:, 0], edges[:, 1]).div_(areas)
    row_weights = _compute_bin_weights(edges[:, 1], lengths[:, 1], height)
    column_weights = _compute_bin_weights(edges[:, 0], lengths[:, 0], width)
    rows = row_weights.flatten(0, 1) @ maps.permute(1, 2, 0).reshape(height, width * num_channels)
    rows = rows.view(bboxes.shape[0], len(bin_edges) - 1, width, num_channels)
    return column_weights[:, None] @ rows


def _compute_bin_weights(edges: Tensor, lengths: Tensor, size: int) -> Tensor:
    """Return N×L×size: the fraction of each bin between N×(L+1) edges that falls in each cell."""
    coverage = (edges[..., None] - torch.arange(size, device=edges.device)).clamp(0, 1)
    return (coverage[:, 1:] - coverage[:, :-1]) / lengths[..., None]
