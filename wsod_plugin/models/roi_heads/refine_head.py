"""MapRefine's instance head."""

import math
import random
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from ...ops.anchors import generate_anchor_grid
from ...ops.bboxes import (
    EPS,
    bbox_iou,
    clip_bboxes,
    decode_edge_deltas,
    encode_edge_deltas,
    flip_bboxes,
)
from ...ops.heatmaps import find_heatmap_regions, normalize_by_max, score_bboxes_by_heatmap
from ...ops.parts import penalize_parts
from ...ops.tensor_utils import new_tensor_async
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals
from ..task_modules.feature_augment import PseudoLabeledSample
from .base_instance_head import BaseInstanceHead
from .extractors import CellExtractor

Config = dict[str, Any]
DEFAULT_ANCHORS: Config = {
    'sides': (3, 4.3, 6.2, 9, 13, 19, 27),
    'aspect_ratios': (0.5, 1, 2),
    'stride_ratio': 0.45,
    'min_stride': 1.5,
}
_DELTA_SCALE = 0.2  # Converts the network's outputs to fractions of a box's side.
_SMOOTH_L1_BETA = 0.04
_NUM_REGION_CLASSES = 3
_MIN_HEATMAP_FIT = 0.05


@MODELS.register_module()
class RefineRoIHead(BaseInstanceHead):
    """Scores and regresses RoIs. It learns from pseudo instances.

    Its input is the features and never the heatmaps, so it cannot copy the pseudo labeler's errors.
    At test time each box's fit to the heatmap is one factor of its score.

    Args:
        num_classes: K.
        extractor: A ``CellExtractor``.
        anchors: Settings of ``generate_anchor_grid`` that override ``DEFAULT_ANCHORS``. With None,
            the RoIs are the pipeline's proposals.
        region_proposals: Settings of ``find_heatmap_regions``. If not None, the regions of the
            three most probable classes are added to the RoIs at test time.
        num_samples: Sampled RoIs per image in training.
        num_refined_samples: This many of them are sampled by objectness, and trained on again
            after regression. The second pass of testing scores such boxes.
        copy_paste_prob: The probability that one of an image's instances gets an adjacent copy.
        quality_iou_range: A RoI's classification target rises from 0 to 1 between these IoUs.
        reg_iou_thr: RoIs above this IoU with a pseudo box are regressed.
        background_iou_thr: A RoI below this IoU with every pseudo box may be a missed object.
        background_weight: The loss weight of such a RoI.
        refine_topk: At test time, this many boxes are scored and regressed a second time.
        tag_score_power: The exponent of the image's tag score in a box's score.
        heatmap_fit_power: The exponent of the box's fit to the heatmap.
        label_fit_power: The same where the image's tags are known. It is lower because labeling
            keeps one box per object, and a box around a crowd fits the heatmap best.
        part_penalty: The ``penalty`` of ``penalize_parts``. It does not apply where the image's
            tags are known, because labeling merges the boxes with the pseudo labeler's.
    """

    requires = frozenset({'heatmaps', 'pseudo_instances'})
    uses_trusted_boxes = True

    def __init__(
        self,
        num_classes: int,
        extractor: Config,
        anchors: Config | None = None,
        region_proposals: Config | None = None,
        num_samples: int = 64,
        copy_paste_prob: float = 0.3,
        quality_iou_range: tuple[float, float] = (0.3, 0.8),
        reg_iou_thr: float = 0.4,
        background_iou_thr: float = 0.1,
        background_weight: float = 0.7,
        refine_topk: int = 200,
        tag_score_power: float = 0.25,
        heatmap_fit_power: float = 0.3,
        num_refined_samples: int = 0,
        label_fit_power: float = 0.1,
        part_penalty: float = 0,
    ) -> None:
        super().__init__(num_classes)
        self.anchors = None if anchors is None else {**DEFAULT_ANCHORS, **anchors}
        self._anchors_by_size: dict[tuple[int, ...], Tensor] = {}
        self.region_proposals = region_proposals
        self.num_samples, self.copy_paste_prob = num_samples, copy_paste_prob
        self.quality_iou_range, self.reg_iou_thr = quality_iou_range, reg_iou_thr
        self.background_iou_thr, self.background_weight = background_iou_thr, background_weight
        self.refine_topk, self.num_refined_samples = refine_topk, num_refined_samples
        self.tag_score_power, self.heatmap_fit_power = tag_score_power, heatmap_fit_power
        self.label_fit_power, self.part_penalty = label_fit_power, part_penalty
        self.extractor = MODELS.build(extractor)
        if not isinstance(self.extractor, CellExtractor):
            raise InputError(
                f'{type(self.extractor).__name__} cannot be the extractor of '
                f'{type(self).__name__}, which needs a CellExtractor.'
            )
        # A class's logit is its own plus the objectness logit, which all classes train.
        self.fc_cls = nn.Linear(self.extractor.out_channels, num_classes)
        self.fc_obj_reg = nn.Linear(self.extractor.out_channels, 1 + 4)
        for layer, bias in ((self.fc_cls, -1 - math.log(num_classes)), (self.fc_obj_reg, 0)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)

    def forward(self, feats: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Return N×(K+1) logits, the last for objectness, and N×4 edge deltas."""
        return self._forward_fcs(self.extractor(feats, rois))

    def _forward_fcs(self, roi_feats: Tensor) -> tuple[Tensor, Tensor]:
        objectness, bbox_preds = self.fc_obj_reg(roi_feats).float().split([1, 4], dim=1)
        logits = torch.cat([self.fc_cls(roi_feats) + objectness, objectness], dim=1)
        return logits, bbox_preds * _DELTA_SCALE

    def generate_anchors(self, height: int, width: int) -> Tensor:
        """Return the anchors of a feature map, on the CPU. It is traceable."""
        anchors = generate_anchor_grid(height, width, **self.anchors or DEFAULT_ANCHORS)
        return _append_whole_map(anchors, height, width)

    def _get_rois(self, bag: Bag) -> Tensor:
        height, width = size = tuple(bag.feature_map.shape[1:])
        if self.anchors is None:
            return _append_whole_map(bag.proposals, height, width)
        if size not in self._anchors_by_size:
            self._anchors_by_size[size] = self.generate_anchors(height, width)
        return self._anchors_by_size[size]

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        samples = [self._build_training_sample(bag) for bag in bags]
        rois = [sample.sample_rois(self.num_samples) for sample in samples]
        outputs = self._forward_samples(samples, rois)
        if self.num_refined_samples:
            refined_rois = self._sample_refined_rois(samples, rois, outputs)
            refined_outputs = self._forward_samples(samples, refined_rois)
            rois = [torch.cat(pair) for pair in zip(rois, refined_rois, strict=True)]
            outputs = [torch.cat(pair) for pair in zip(outputs, refined_outputs, strict=True)]
        logits, bbox_preds = torch.cat(outputs).split([self.num_classes + 1, 4], dim=1)
        cls_targets, label_weights, bbox_targets, bbox_weights = (
            torch.cat(tensors).to(logits.device, non_blocking=True)
            for tensors in zip(*map(self.get_targets, samples, rois), strict=True)
        )
        loss_cls = F.binary_cross_entropy_with_logits(
            logits, cls_targets, label_weights, reduction='none'
        )
        loss_bbox = F.smooth_l1_loss(
            bbox_preds, bbox_targets, reduction='none', beta=_SMOOTH_L1_BETA
        )
        return {
            'loss_cls': loss_cls.sum(1).mean(),
            'loss_bbox': (loss_bbox.sum(1) * bbox_weights).mean() / (2 * _DELTA_SCALE),
        }

    def _forward_samples(
        self, samples: Sequence[PseudoLabeledSample], rois: list[Tensor]
    ) -> list[Tensor]:
        """Return for each sample's N RoIs the two outputs of ``forward``, as N×(K+1+4)."""
        counts = list(map(len, rois))
        all_rois = torch.cat(rois).to(samples[0].feats.device, non_blocking=True)
        feats = [sample.feats for sample in samples]
        bins = torch.cat(list(map(self.extractor.pool_bins, feats, all_rois.split(counts))))
        outputs = self._forward_fcs(self.extractor.embed_bins(bins, all_rois))
        return list(torch.cat(outputs, dim=1).split(counts))

    def _sample_refined_rois(
        self, samples: Sequence[PseudoLabeledSample], rois: list[Tensor], outputs: list[Tensor]
    ) -> list[Tensor]:
        """Return ``num_refined_samples`` of each sample's regressed RoIs, sampled by objectness."""
        # One copy to the CPU serves all samples. A diverged head's NaNs are reported by its loss.
        rows = torch.cat(outputs).detach().nan_to_num(0).cpu()
        bboxes = decode_edge_deltas(torch.cat(rois), rows[:, -4:])
        weights, counts = rows[:, self.num_classes].sigmoid() + EPS, list(map(len, rois))
        return [
            clip_bboxes(
                sample_bboxes[sample_weights.multinomial(min(self.num_refined_samples, count))],
                *sample.feats.shape[1:],
            )
            for sample, count, sample_bboxes, sample_weights in zip(
                samples, counts, bboxes.split(counts), weights.split(counts), strict=True
            )
        ]

    def _build_training_sample(self, bag: Bag) -> PseudoLabeledSample:
        instances = bag.pseudo_instances
        assert instances is not None
        sample = PseudoLabeledSample(
            self.extractor.reduce_channels(bag.feature_map),
            self._get_rois(bag).cpu(),
            instances.bboxes,
            instances.labels,
            instances.scores,
            instances.masks,
        )
        if len(instances) and random.random() < self.copy_paste_prob:
            sample = sample.copy_paste_instance()
        return sample.flip_horizontal() if random.random() < 0.5 else sample

    def get_targets(self, sample: PseudoLabeledSample, rois: Tensor) -> tuple[Tensor, ...]:
        """Return N×(K+1) targets and their weights, then N×4 edge deltas and their N weights."""
        class_ious = torch.zeros(len(rois), self.num_classes + 1)
        label_weights = torch.ones_like(class_ious)
        if len(sample.bboxes) == 0:
            return class_ious, label_weights, torch.zeros_like(rois), torch.zeros(len(rois))
        ious = bbox_iou(rois, sample.bboxes)
        max_ious, gt_inds = ious.max(1)
        class_ious.scatter_reduce_(1, sample.labels.expand_as(ious), ious, 'amax')[:, -1] = max_ious
        min_iou, max_iou = self.quality_iou_range
        cls_targets = ((class_ious - min_iou) / (max_iou - min_iou)).clamp(0, 1)
        scores = sample.scores[gt_inds]
        is_background = max_ious < self.background_iou_thr
        weights = scores * torch.where(is_background, self.background_weight, 1)
        label_weights[:, [*sample.labels.unique().tolist(), -1]] = weights[:, None]
        bbox_targets = encode_edge_deltas(rois, sample.bboxes[gt_inds])
        return cls_targets, label_weights, bbox_targets, scores * (max_ious > self.reg_iou_thr)

    def predict(self, bag: Bag, image: ImagePrediction | None) -> ScoredProposals:
        assert image is not None and image.heatmaps is not None
        device = bag.features.device
        rois = self._get_rois(bag).to(device, non_blocking=True)
        if self.region_proposals is not None:
            labels = image.tag_scores.topk(min(_NUM_REGION_CLASSES, self.num_classes)).indices
            regions = find_heatmap_regions(image.heatmaps[labels], **self.region_proposals)[0]
            rois = torch.cat([rois, regions.to(device)])
        bboxes, scores = self.predict_by_feat(
            bag.feature_map, rois, image.heatmaps, image.tag_scores, 'known_tags' in bag.sample
        )
        return ScoredProposals(bag.project_to_image(bboxes), scores, image.tag_scores)

    def predict_by_feat(
        self,
        feats: Tensor,
        rois: Tensor,
        heatmaps: Tensor,
        tag_scores: Tensor,
        has_known_tags: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Return at most ``refine_topk`` boxes in cells and their K scores. It is traceable."""
        reduced, width = self.extractor.reduce_channels(feats), feats.shape[2]
        first_scores, bboxes = self._bbox_forward(reduced, rois)
        max_scores = (first_scores[:, :-1] * tag_scores.sqrt()).amax(1)
        keep = max_scores.argsort(descending=True)[: self.refine_topk]
        first_scores, bboxes = first_scores[keep], bboxes[keep]

        second_scores, refined = self._bbox_forward(reduced, bboxes)
        flipped_scores, flipped = self._bbox_forward(reduced.flip(2), flip_bboxes(bboxes, width))
        bboxes = (refined + flip_bboxes(flipped, width)) / 2
        fit_scores = score_bboxes_by_heatmap(normalize_by_max(heatmaps), bboxes)
        fit_scores = (fit_scores + _MIN_HEATMAP_FIT) / (1 + _MIN_HEATMAP_FIT)
        scores = (first_scores * (second_scores + flipped_scores) / 2).sqrt()[:, :-1]
        fit_power = self.label_fit_power if has_known_tags else self.heatmap_fit_power
        scores = scores * fit_scores**fit_power
        if self.part_penalty and not has_known_tags:
            scores = penalize_parts(bboxes, scores, self.part_penalty)
        return bboxes, scores * tag_scores**self.tag_score_power

    def _bbox_forward(self, reduced_feats: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Return N×(K+1) probabilities, the last for objectness, and the N regressed boxes."""
        bins = self.extractor.pool_bins(reduced_feats, rois)
        logits, bbox_preds = self._forward_fcs(self.extractor.embed_bins(bins, rois))
        bboxes = clip_bboxes(decode_edge_deltas(rois, bbox_preds), *reduced_feats.shape[1:])
        return logits.sigmoid(), bboxes


def _append_whole_map(rois: Tensor, height: int, width: int) -> Tensor:
    return torch.cat([rois, new_tensor_async([0, 0, width, height], rois)[None]])
