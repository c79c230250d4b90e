"""Pseudo instances from a promptable segmenter's masks."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ....errors import InputError
from ....ops.bboxes import EPS, bbox_iou
from ....ops.heatmaps import bboxes_to_masks, normalize_by_max, resize_maps
from ....ops.masks import compute_mask_bboxes
from ....ops.prompts import sample_point_prompts, snap_to_lattice
from ....structures.bag import Bag
from ....structures.predictions import ImagePrediction
from ..segmenter import SAM2Segmenter
from ..selection import (
    filter_by_tags,
    get_class_max_scores,
    rescore_shared_objects,
    sort_by_score,
    suppress_nested_bboxes,
)
from .connected_regions import ConnectedRegionLabeler
from .instance_memo import InstanceMemo
from .mask_selector import GRID_SIZE, MaskSelector, Selection, build_candidates

_MIN_PROMPT_WEIGHT, _MIN_UNEXPLAINED_WEIGHT = 0.3, 0.6
_MIN_NEW_INSTANCES = 2  # Per round, for a tag to get another.
_MAX_EXPLAINED_RATIO = 0.5  # Of the foreground, for a tag to get a second round regardless.
_MATCH_IOU_THR = 0.5
_DETECTION_WEIGHT = 0.75  # The head ranks boxes better, and the masks find more of a crowd.
_SNAP_IOU_THR, _SNAP_WEIGHT, _MIN_SNAP_IOU = 0.6, 0.8, 0.2


@MODELS.register_module()
class SegmenterLabeler(ConnectedRegionLabeler):
    """Prompts a segmenter inside each tag's heatmap, and selects the masks that explain it.

    A tag gets further rounds of prompts in its unexplained foreground for as long as they find new
    instances. A connected region that the masks do not explain becomes an instance itself.

    Args:
        segmenter: A ``SAM2Segmenter``, or an object with the same ``predict_masks``.
        selector: Settings of ``MaskSelector``.
        points_per_round: Point prompts per tag and round.
        max_rounds: The maximum number of rounds.
        max_bbox_prompts: In the first round, this many of a tag's regions are box prompts too.
        min_region_coverage: A region of which the tag's masks cover less is unexplained.
        train_score_ratio: Training uses the instances that score this fraction of their class's
            highest score in the image.
        label_score_ratio: The same for the output of ``refine_detections``.
        shared_object_factor: If several tags select one object, the scores of all but one are
            multiplied by this; see ``rescore_shared_objects``.
        **options: For ``ConnectedRegionLabeler``.
    """

    def __init__(
        self,
        segmenter: dict[str, Any],
        selector: dict[str, Any] | None = None,
        points_per_round: int = 10,
        max_rounds: int = 8,
        max_bbox_prompts: int = 2,
        min_region_coverage: float = 0.25,
        train_score_ratio: float = 0.4,
        label_score_ratio: float = 0.2,
        shared_object_factor: float = 0.3,
        **options: Any,
    ) -> None:
        super().__init__(label_score_ratio=label_score_ratio, **options)
        self.segmenter, self.selector = MODELS.build(segmenter), MaskSelector(**selector or {})
        self.train_score_ratio, self.shared_object_factor = train_score_ratio, shared_object_factor
        self.points_per_round, self.max_rounds = points_per_round, max_rounds
        self.max_bbox_prompts, self.min_region_coverage = max_bbox_prompts, min_region_coverage
        self._instance_memo, self._candidate_memo = InstanceMemo(), InstanceMemo()

    def require_space(self, image_paths: Sequence[str], device: torch.device) -> None:
        if isinstance(self.segmenter, SAM2Segmenter):
            self.segmenter.require_space(image_paths, device)

    def __call__(self, bag: Bag, image: ImagePrediction) -> InstanceData:
        instances = self.segment_instances(bag, image)
        instances = rescore_shared_objects(instances, self.shared_object_factor)
        max_scores = get_class_max_scores(instances).clamp(min=EPS)
        is_kept = instances.scores >= self.train_score_ratio * max_scores
        # Instances that score far below their class's highest are mostly parts or background.
        instances.scores = max_scores.sqrt() * (instances.scores / max_scores).square()
        instances = instances[is_kept]
        height, width = bag.features.shape[2:]
        masks = F.adaptive_avg_pool2d(instances.masks[:, None].float(), (height, width))[:, 0] > 0.1
        instances.masks = masks.flip(2) if bag.sample.get('flip') else masks
        sides = torch.tensor(bag.sample.ori_shape[::-1] * 2)
        instances.bboxes = bag.project_to_cells(
            (instances.bboxes * sides).to(bag.features.device)
        ).cpu()
        return instances

    def relabel(self, bag: Bag, image: ImagePrediction, detections: InstanceData) -> InstanceData:
        """First move each detection towards the box of the candidate mask that matches it best.

        Its score is multiplied by their squared IoU. The masks are evidence that the teacher lacks,
        so its errors are not simply learned again.
        """
        self.segment_instances(bag, image)  # Fills the candidates' memo after a resume.
        if candidates := self._candidate_memo.load(bag):
            bboxes = candidates.bboxes * torch.tensor(bag.sample.ori_shape[::-1] * 2)
            ious = bbox_iou(detections.bboxes, bboxes)
            inds = (ious * candidates.scores).argmax(1, keepdim=True)
            ious = ious.gather(1, inds)
            detections = InstanceData(
                bboxes=detections.bboxes.lerp(
                    bboxes[inds[:, 0]], _SNAP_WEIGHT * (ious > _SNAP_IOU_THR)
                ),
                labels=detections.labels,
                scores=detections.scores * ious[:, 0].clamp(min=_MIN_SNAP_IOU).square(),
            )
        detections = rescore_shared_objects(detections, self.shared_object_factor)
        return super().relabel(bag, image, detections)

    def refine_detections(
        self, bag: Bag, image: ImagePrediction, detections: InstanceData
    ) -> InstanceData:
        """Merge the detections with the segmented instances, and give each a mask.

        An instance's score and box are averaged with those of its best matching detection. A
        detection without a match counts the other score as 0, and is segmented by a box prompt.
        Masks are clipped to their boxes.
        """
        sides = torch.tensor(bag.sample.ori_shape[::-1] * 2)
        instances = self.segment_instances(bag, image, memoize=False)
        instances = filter_by_tags(instances, detections.labels.tolist())
        instances.bboxes = instances.bboxes * sides
        is_match = bbox_iou(detections.bboxes, instances.bboxes) > _MATCH_IOU_THR
        is_match &= detections.labels[:, None] == instances.labels
        matched_scores, matched_inds = (is_match * detections.scores[:, None]).max(0)
        instances.scores = instances.scores.lerp(matched_scores, _DETECTION_WEIGHT)
        mean_bboxes = (instances.bboxes + detections.bboxes[matched_inds]) / 2
        instances.bboxes = mean_bboxes.where(matched_scores[:, None] > 0, instances.bboxes)
        unmatched = detections[~is_match.any(1)]
        unmatched.scores = unmatched.scores * _DETECTION_WEIGHT
        unmatched.masks = instances.masks.new_zeros(len(unmatched), *instances.masks.shape[1:])
        merged = sort_by_score(InstanceData.cat([instances, unmatched]))
        merged = suppress_nested_bboxes(merged, self.label_score_ratio)
        merged = rescore_shared_objects(merged, self.shared_object_factor)
        if (lacks_mask := ~merged.masks.flatten(1).any(1)).any():
            merged.masks[lacks_mask] = self._segment_bboxes(bag, merged.bboxes[lacks_mask] / sides)
        size = self.segmenter.mask_size
        merged.masks &= bboxes_to_masks(merged.bboxes / sides * size, size, size) > 0
        return merged

    def _segment_bboxes(self, bag: Bag, bboxes: Tensor) -> Tensor:
        """Return for each box, in fractions of the sides, the mask that fills it best."""
        size = self.segmenter.mask_size
        masks = self._predict_masks(bag, snap_to_lattice(bboxes)).masks
        ious = bbox_iou(bboxes * size, compute_mask_bboxes(masks))
        return masks[ious.argmax(1)]

    def segment_instances(
        self, bag: Bag, image: ImagePrediction, memoize: bool = True
    ) -> InstanceData:
        """Return instances of the unflipped image, with ``bboxes`` as fractions of its sides.

        A result memoized for the same heatmaps is always reused. A new one is stored only with
        ``memoize``.
        """
        assert image.heatmaps is not None
        heatmaps = image.heatmaps[bag.tags].detach().float().cpu()
        digest = hashlib.sha256(heatmaps.numpy().tobytes()).digest()
        if (instances := self._instance_memo.load(bag, digest)) is None:
            with torch.autocast('cpu', enabled=False):
                instances, candidates = self._segment(bag, heatmaps, bag.feature_map.float().cpu())
            if memoize:
                self._instance_memo.store(bag, instances, digest)
                self._candidate_memo.store(bag, _summarize_candidates(candidates))
        return instances

    def _segment(
        self, bag: Bag, heatmaps: Tensor, feats: Tensor
    ) -> tuple[InstanceData, InstanceData]:
        """Return the instances, and the candidate masks that they were selected from."""
        _check_geometry(bag)
        if bag.sample.get('flip'):
            heatmaps, feats = heatmaps.flip(2), feats.flip(2)
        regions = self._find_regions(heatmaps, feats, bag.tags)
        regions.bboxes = regions.bboxes / torch.tensor(feats.shape[:0:-1] * 2)
        normalized = resize_maps(normalize_by_max(heatmaps), GRID_SIZE)
        foregrounds = self.selector.get_foreground(normalized)

        prompts = []
        for tag, foreground in zip(bag.tags, foregrounds, strict=True):
            tag_regions = regions[regions.labels == tag]
            top = tag_regions.scores.argsort(descending=True)[: self.max_bbox_prompts]
            points = sample_point_prompts(foreground, self.points_per_round, _MIN_PROMPT_WEIGHT)
            prompts += [points, snap_to_lattice(tag_regions.bboxes[top])]
        candidates, selections = self._prompt_in_rounds(bag, feats, foregrounds, torch.cat(prompts))

        mask_size = self.segmenter.mask_size
        regions.masks = resize_maps(regions.masks.float(), mask_size) > 0.5
        regions.masks &= bboxes_to_masks(regions.bboxes * mask_size, mask_size, mask_size) > 0
        parts, is_unexplained = [], torch.ones(len(regions), dtype=torch.bool)
        for tag_index, (inds, scores) in enumerate(selections):
            if not inds:
                continue
            selected, tag = candidates[inds], bag.tags[tag_index]
            activations = selected.grids @ normalized[tag_index].flatten() / selected.grids.sum(1)
            parts.append(
                InstanceData(
                    bboxes=selected.bboxes,
                    labels=torch.full((len(inds),), tag),
                    scores=(scores * activations * heatmaps[tag_index].max()).clamp(0, 1),
                    masks=selected.masks,
                )
            )
            covered = (regions.masks & selected.masks.any(0)).sum((1, 2))
            coverage = covered / regions.masks.sum((1, 2)).clamp(min=1)
            is_unexplained &= (regions.labels != tag) | (coverage < self.min_region_coverage)
        return InstanceData.cat([*parts, regions[is_unexplained]]), candidates

    def _prompt_in_rounds(
        self, bag: Bag, feats: Tensor, foregrounds: Tensor, prompts: Tensor
    ) -> tuple[InstanceData, list[Selection]]:
        """Return the candidate masks, and the selector's output for each tag's foreground."""
        candidates, selections = InstanceData(), []
        counts, active_inds = [0] * len(foregrounds), list(range(len(foregrounds)))
        for round_index in range(self.max_rounds if len(prompts) else 0):
            candidates = build_candidates(self._predict_masks(bag, prompts), feats)
            if len(candidates) == 0:
                break
            selections = [self.selector(candidates, weights.flatten()) for weights in foregrounds]
            new_prompts = []
            for index in list(active_inds):
                inds, foreground = selections[index][0], foregrounds[index]
                covered = candidates.grids[inds].sum(0).view(1, GRID_SIZE, GRID_SIZE)
                # A heatmap extends about a cell beyond its objects.
                covered = F.max_pool2d(covered, 3, stride=1, padding=1)[0] > 0
                explained_ratio = foreground[covered].sum() / foreground.sum().clamp(min=EPS)
                is_incomplete = round_index == 0 and explained_ratio < _MAX_EXPLAINED_RATIO
                if len(inds) - counts[index] < _MIN_NEW_INSTANCES and not is_incomplete:
                    active_inds.remove(index)
                    continue
                counts[index] = len(inds)
                points = sample_point_prompts(
                    foreground * ~covered,
                    len(prompts) + self.points_per_round,
                    _MIN_UNEXPLAINED_WEIGHT,
                )
                is_new = ~(points[:, None] == prompts).all(2).any(1)
                new_prompts.append(points[is_new][: self.points_per_round])
            if sum(map(len, new_prompts)) == 0:
                break
            prompts = torch.cat([prompts, *new_prompts])
        return candidates, selections

    def _predict_masks(self, bag: Bag, prompts: Tensor) -> InstanceData:
        return self.segmenter.predict_masks(bag.sample.img_path, prompts, bag.features.device)


def _summarize_candidates(candidates: InstanceData) -> InstanceData:
    """Return the ``bboxes`` of ``build_candidates``, and ``scores`` that favor confident masks."""
    if len(candidates) == 0:
        return InstanceData()
    scores = candidates.iou_scores.clamp(0, 1) ** 0.3 * candidates.stability_scores**0.06
    return InstanceData(bboxes=candidates.bboxes, scores=scores)


def _check_geometry(bag: Bag) -> None:
    """Raise unless the view is the whole image, resized and possibly flipped horizontally."""
    (height, width), (rows, columns) = bag.sample.ori_shape, bag.features.shape[2:]
    corners = bag.project_to_image(bag.feature_scale.new_tensor([0, 0, columns, rows]))
    is_upright = bag.sample.homography_matrix[0, 1, 1] > 0
    if not is_upright or (corners.cpu() - torch.tensor([0, 0, width, height])).abs().max() > 1:
        raise InputError(
            'SegmenterLabeler needs whole images: its pipeline may only resize them and flip them '
            'horizontally.'
        )
