"""From class heatmaps to boxes."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from .bboxes import EPS, bbox_iou
from .region_sums import compute_bbox_and_ring_means

_REGION_UPSAMPLING = 3
_STABILITY_THR_OFFSETS = (-0.2, 0.2)
_MIN_SECONDARY_PEAK = 0.7
_MAX_TRIM_RATIO = 0.25  # Of a box's side, at each end.


def normalize_by_max(heatmaps: Tensor) -> Tensor:
    """Clamp K×H×W maps at zero and divide each by its maximum."""
    heatmaps = heatmaps.float().relu()
    return heatmaps / heatmaps.amax((1, 2), keepdim=True).clamp(min=EPS)


def get_border_cells(maps: Tensor) -> Tensor:
    """Return the cells on the four edges of ...×H×W maps, as ...×2(H+W)."""
    return torch.cat([maps[..., 0, :], maps[..., -1, :], maps[..., 0], maps[..., -1]], dim=-1)


def subtract_border_mean(maps: Tensor) -> Tensor:
    """Subtract from each of ...×H×W maps the mean of its border."""
    return maps - get_border_cells(maps).mean(-1)[..., None, None]


def compute_border_contrast(heatmaps: Tensor) -> Tensor:
    """Return each of K×H×W normalized maps' mean minus its mean on the border."""
    heatmaps = normalize_by_max(heatmaps)
    return heatmaps.mean((1, 2)) - get_border_cells(heatmaps).mean(1)


def upsample_heatmaps(heatmaps: Tensor, factor: int) -> Tensor:
    """Upsample K×H×W maps bilinearly."""
    return F.interpolate(heatmaps[None], scale_factor=factor, mode='bilinear')[0]


def resize_maps(maps: Tensor, size: int) -> Tensor:
    """Resize K×H×W maps bilinearly to K×size×size. K may be 0."""
    return F.interpolate(maps[:, None], size, mode='bilinear')[:, 0]


def masks_to_bboxes(masks: Tensor) -> Tensor:
    """SFCM's Eq. 6-7: return the K×4 boxes of K×H×W masks. An empty mask gives the whole map."""
    columns, rows = masks.any(1).byte(), masks.any(2).byte()
    right = columns.shape[1] - columns.flip(1).argmax(1)
    bottom = rows.shape[1] - rows.flip(1).argmax(1)
    return torch.stack([columns.argmax(1), rows.argmax(1), right, bottom], dim=1).float()


def bboxes_to_masks(bboxes: Tensor, height: int, width: int) -> Tensor:
    """Return the fraction of each cell that each of N×4 boxes covers, as N×height×width."""
    column_coverage, row_coverage = (
        (bboxes[:, axis::2, None] - torch.arange(size, device=bboxes.device))
        .clamp(0, 1)
        .diff(dim=1)
        for axis, size in enumerate((width, height))
    )
    return row_coverage.transpose(1, 2) * column_coverage


def find_connected_components(masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Find the R 8-connected components of K×H×W masks.

    Returns:
        K×H×W component ids, from 1, with 0 for none; R×4 boxes; and R indices of their masks.
    """
    connectivity = np.zeros((3, 3, 3), bool)
    connectivity[1] = True
    component_ids = ndimage.label(masks.cpu().numpy(), connectivity)[0]
    rows = [
        (x.start, y.start, x.stop, y.stop, k.start)
        for k, y, x in ndimage.find_objects(component_ids)
    ]
    table = torch.tensor(rows, dtype=torch.long, device=masks.device).view(-1, 5)
    return torch.from_numpy(component_ids).to(table), table[:, :4].float(), table[:, 4]


def find_heatmap_regions(
    heatmaps: Tensor,
    mask_thr: float = 0.45,
    bbox_margin: float = 0.7,
    min_activation_ratio: float = 0.25,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Find the R main connected regions of T×h×w heatmaps, on the CPU.

    A region's score is its peak activation times its mean IoU with the best-matching components at
    ``mask_thr - 0.2`` and ``mask_thr + 0.2``.

    Args:
        heatmaps: Probabilities.
        mask_thr: The threshold, as a fraction of each map's maximum.
        bbox_margin: Boxes are trimmed by this many cells, because cells next to an object take on
            its class.
        min_activation_ratio: A component whose total activation is below this fraction of its
            map's largest is dropped.

    Returns:
        R×4 boxes in cells, R indices of their maps, R scores, and R×h×w masks.
    """
    heatmaps = upsample_heatmaps(heatmaps.float(), _REGION_UPSAMPLING).cpu()
    normalized = normalize_by_max(heatmaps)
    component_ids, bboxes, map_inds = find_connected_components(normalized >= mask_thr)
    peaks, totals = (
        torch.zeros(len(bboxes) + 1).scatter_reduce(
            0, component_ids.flatten(), normalized.flatten(), reduction
        )[1:]
        for reduction in ('amax', 'sum')
    )
    max_totals = torch.zeros(len(heatmaps)).scatter_reduce(0, map_inds, totals, 'amax')[map_inds]
    keep = (totals == max_totals) | (
        (totals > min_activation_ratio * max_totals) & (peaks > _MIN_SECONDARY_PEAK)
    )
    bboxes, map_inds = bboxes[keep], map_inds[keep]

    stability_scores = torch.zeros(len(bboxes))
    for offset in _STABILITY_THR_OFFSETS:
        _, others, other_inds = find_connected_components(normalized >= min(mask_thr + offset, 1))
        ious = F.pad(bbox_iou(bboxes, others) * (map_inds[:, None] == other_inds), (0, 1))
        stability_scores += ious.amax(1) / len(_STABILITY_THR_OFFSETS)
    scores = stability_scores * peaks[keep] * heatmaps.amax((1, 2))[map_inds]

    bboxes = bboxes / _REGION_UPSAMPLING
    margins = (_MAX_TRIM_RATIO * (bboxes[:, 2:] - bboxes[:, :2])).clamp(max=bbox_margin)
    centers = slice(_REGION_UPSAMPLING // 2, None, _REGION_UPSAMPLING)
    masks = component_ids[:, centers, centers][map_inds] == keep.nonzero()[:, None] + 1
    return bboxes + torch.cat([margins, -margins], dim=1), map_inds, scores, masks


def score_bboxes_by_heatmap(
    heatmaps: Tensor, bboxes: Tensor, ring: float = 1.3, coverage_power: float = 0
) -> Tensor:
    """Score how well each of N boxes fits each of K×H×W maps in [0, 1], as N×K values in [0, 1].

    The score is the soft IoU of box and map, times the difference between the means in the box and
    in the ring out to ``ring`` times its size, times the fraction of the map's total that lies in
    the box raised to ``coverage_power``.
    """
    inner_means, ring_means, areas = compute_bbox_and_ring_means(heatmaps, bboxes, ring)
    inner_sums, totals = inner_means * areas, heatmaps.sum((1, 2)).clamp(min=EPS)
    soft_ious = inner_sums / (areas + totals - inner_sums).clamp(min=EPS)
    scores = (soft_ious * (inner_means - ring_means)).clamp(0, 1)
    if coverage_power:
        return scores * (inner_sums / totals).clamp(0, 1) ** coverage_power
    return scores
