"""Choosing, among a segmenter's masks, those that explain a heatmap."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor

from ....ops.bboxes import EPS, compute_containment_mask
from ....ops.heatmaps import get_border_cells
from ....ops.masks import (
    compute_connectedness,
    compute_mask_bboxes,
    downsample_masks,
    keep_main_components,
)

GRID_SIZE = 64  # Masks and heatmaps are compared at this resolution.
_MIN_MASK_PIXELS = 4
_DUPLICATE_IOU_THR = 0.9
_MIN_BORDER_FACTOR = 0.05
_MIN_MEMBER_CONTAINMENT, _MAX_MEMBER_OVERLAP = 0.85, 0.2
_MEMBER_AREA_RANGE = (0.01, 0.65)  # As fractions of the group's area.
_GAIN_POWER = 0.2
# The selected candidates' indices, and their scores: quality × relative gain^_GAIN_POWER.
Selection = tuple[list[int], Tensor]


def build_candidates(predictions: InstanceData, feats: Tensor) -> InstanceData:
    """Clean up and deduplicate a segmenter's predictions for an image with C×h×w features.

    Returns:
        The predictions' fields, and ``bboxes`` (fractions of the image's sides), ``grids`` (the
        masks at ``GRID_SIZE``, flattened), ``border_ratios`` (the fraction of the image's border
        that a mask covers), ``connectedness`` (the largest component's fraction of
        the area) and ``descriptors`` (the unit-length mean feature).
    """
    confidences = predictions.iou_scores * predictions.stability_scores
    order = confidences.argsort(descending=True, stable=True)
    grids = downsample_masks(predictions.masks, GRID_SIZE, GRID_SIZE).flatten(1)
    num_pixels = grids.mean(1) * predictions.masks.shape[-1] ** 2
    order = order[num_pixels[order] >= _MIN_MASK_PIXELS]
    grids = grids[order]
    intersections, areas = grids @ grids.T, grids.sum(1)
    ious = intersections / (areas[:, None] + areas - intersections)
    candidates = predictions[order[~(ious > _DUPLICATE_IOU_THR).triu(1).any(0)]]
    if len(candidates) == 0:
        return candidates

    masks = candidates.masks = keep_main_components(candidates.masks)
    candidates.bboxes = compute_mask_bboxes(masks) / masks.shape[-1]
    grids = downsample_masks(masks, GRID_SIZE, GRID_SIZE)
    candidates.grids = grids.flatten(1)
    candidates.border_ratios = get_border_cells(grids[:, 1:-1, 1:-1]).mean(1)
    candidates.connectedness = compute_connectedness(grids > 0)
    weights = downsample_masks(grids, *feats.shape[1:]).flatten(1)
    candidates.descriptors = F.normalize(weights @ F.normalize(feats.flatten(1), dim=0).T, dim=1)
    return candidates


@dataclass
class MaskSelector:
    """Greedily covers a class's foreground with masks.

    A mask's gain is the uncovered foreground inside it, minus its overlap with selected masks,
    minus ``background_cost`` times its background, all times its squared quality. Its quality is
    its predicted IoU × stability^``stability_power`` × connectedness^``connectedness_power``.

    Args:
        foreground_range: The foreground weight rises from 0 to 1 between these fractions of the
            heatmap's maximum.
        background_cost: See above.
        stability_power: See above.
        connectedness_power: See above.
        border_range: The quality falls to almost 0 as a mask's border ratio rises through this
            range, because such a mask is the scene or a crowd and not an object.
        min_gain_ratio: Selection stops below this fraction of the highest gain.
        nesting_thr: A mask is dropped if this fraction of its box lies in a selected mask's box.
        group_similarity: A mask is a group, and is skipped, if two or more disjoint masks inside it
            have this mean cosine similarity, cover ``group_coverage`` of it (times 2/n for n
            members), and each have a predicted IoU × stability of ``member_confidence``.
        group_coverage: See ``group_similarity``.
        member_confidence: See ``group_similarity``.
    """

    foreground_range: tuple[float, float] = (0.25, 0.65)
    background_cost: float = 0.15
    stability_power: float = 0.1
    connectedness_power: float = 0.5
    border_range: tuple[float, float] = (0.2, 0.5)
    min_gain_ratio: float = 0.04
    nesting_thr: float = 0.8
    group_similarity: float = 0.8
    group_coverage: float = 0.6
    member_confidence: float = 0.55

    def get_foreground(self, normalized_heatmaps: Tensor) -> Tensor:
        """Return the foreground weights of heatmaps whose maximum is 1."""
        low, high = self.foreground_range
        return ((normalized_heatmaps - low) / (high - low)).clamp(0, 1)

    def __call__(self, candidates: InstanceData, foreground: Tensor) -> Selection:
        """Select the masks for a flattened foreground."""
        low, high = self.border_range
        qualities = (
            candidates.iou_scores.clamp(0, 1)
            * ((high - candidates.border_ratios) / (high - low)).clamp(_MIN_BORDER_FACTOR, 1)
            * candidates.stability_scores**self.stability_power
            * candidates.connectedness**self.connectedness_power
        )
        grids, weights = candidates.grids, qualities.square()
        costs = self.background_cost * (grids @ (1 - foreground))
        is_nested = compute_containment_mask(candidates.bboxes, self.nesting_thr)
        covered = torch.zeros_like(foreground)
        inds: list[int] = []
        selected_gains: list[float] = []
        while True:
            gains = (grids @ (foreground * (1 - covered) - covered) - costs) * weights
            index = int(gains.argmax())
            if gains[index] <= self.min_gain_ratio * max(selected_gains, default=0):
                gain_ratios = torch.tensor(selected_gains) / max(selected_gains, default=1)
                return inds, qualities[inds] * gain_ratios**_GAIN_POWER
            weights[index] = 0
            if not self._is_group(candidates, index, foreground):
                inds.append(index)
                selected_gains.append(float(gains[index]))
                covered = covered.maximum(grids[index])
                weights[is_nested[:, index]] = 0

    def _is_group(self, candidates: InstanceData, index: int, foreground: Tensor) -> bool:
        grids = candidates.grids
        areas = grids.sum(1).clamp(min=EPS)
        area_ratios = areas / areas[index]
        is_member = (
            (grids @ grids[index].ceil() > _MIN_MEMBER_CONTAINMENT * areas)
            & (area_ratios > _MEMBER_AREA_RANGE[0])
            & (area_ratios < _MEMBER_AREA_RANGE[1])
            & (grids @ foreground > areas / 2)
            & (candidates.iou_scores * candidates.stability_scores > self.member_confidence)
        )
        members, covered = [], torch.zeros_like(foreground)
        for member in sorted(is_member.nonzero()[:, 0].tolist(), key=lambda i: -areas[i]):
            if grids[member] @ covered < _MAX_MEMBER_OVERLAP * areas[member]:
                members.append(member)
                covered = covered.maximum(grids[member])
        count = len(members)
        if count < 2 or covered.sum() < self.group_coverage * areas[index] / max(1, count / 2):
            return False
        descriptors = candidates.descriptors[members]
        mean_similarity = ((descriptors @ descriptors.T).sum() - count) / (count * (count - 1))
        return bool(mean_similarity > self.group_similarity)
