"""Pseudo boxes from the heatmaps alone."""

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ....ops.heatmaps import find_heatmap_regions, masks_to_bboxes
from ....ops.splitting import split_instances
from ....structures.bag import Bag
from ....structures.predictions import ImagePrediction
from ..selection import suppress_nested_bboxes
from .base import BasePseudoLabeler


@MODELS.register_module()
class ConnectedRegionLabeler(BasePseudoLabeler):
    """Gives an instance for each main connected region of each tag's heatmap.

    Args:
        mask_thr: See ``find_heatmap_regions``.
        bbox_margin: See ``find_heatmap_regions``.
        min_activation_ratio: See ``find_heatmap_regions``.
        split_regions: Whether ``split_instances`` divides each region into touching instances.
        split_margin: Its ``margin``.
        label_score_ratio: ``refine_detections`` keeps the boxes that score this fraction of their
            class's highest score in the image.
    """

    def __init__(
        self,
        mask_thr: float = 0.45,
        bbox_margin: float = 0.7,
        min_activation_ratio: float = 0.25,
        split_regions: bool = False,
        split_margin: float = 0.07,
        label_score_ratio: float = 0.5,
    ) -> None:
        super().__init__()
        self.region_settings = mask_thr, bbox_margin, min_activation_ratio
        self.split_regions, self.split_margin = split_regions, split_margin
        self.label_score_ratio = label_score_ratio

    def __call__(self, bag: Bag, image: ImagePrediction) -> InstanceData:
        assert image.heatmaps is not None
        return self._find_regions(image.heatmaps[bag.tags], bag.feature_map, bag.tags)

    def refine_detections(
        self, bag: Bag, image: ImagePrediction, detections: InstanceData
    ) -> InstanceData:
        return suppress_nested_bboxes(detections, self.label_score_ratio)

    def _find_regions(self, heatmaps: Tensor, feats: Tensor, tags: list[int]) -> InstanceData:
        """Return the instances in the T×h×w heatmaps of T ``tags``, given C×h×w features."""
        bboxes, tag_inds, scores, masks = find_heatmap_regions(heatmaps, *self.region_settings)
        labels = torch.tensor(tags)[tag_inds]
        if self.split_regions and len(bboxes):
            feats = feats.cpu()
            parts = [self._split(feats, *region) for region in zip(bboxes, masks, strict=True)]
            bboxes, masks = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
            region_inds = torch.repeat_interleave(torch.tensor([len(part[0]) for part in parts]))
            labels, scores = labels[region_inds], scores[region_inds]
        return InstanceData(bboxes=bboxes, labels=labels, scores=scores.clamp(0, 1), masks=masks)

    def _split(self, feats: Tensor, bbox: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast('cpu', enabled=False):
            masks = torch.stack(split_instances(feats, mask, self.split_margin))
        if len(masks) == 1:
            return bbox[None], masks
        return masks_to_bboxes(masks).clamp(bbox[:2].repeat(2), bbox[2:].repeat(2)), masks
