"""From scored proposals to detections."""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from ...ops.bboxes import EPS, compute_containment_mask, vote_bboxes
from ...ops.heatmaps import find_heatmap_regions
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals

_INITIAL_NUM_CANDIDATES = 512
_NESTING_THR = 0.65


@MODELS.register_module()
class RegionNMS:
    """Class-wise NMS. An ensemble gets one pass per member and then one over all members.

    Args:
        iou_thr: A box is suppressed if its IoU with a higher-scoring box of the same class exceeds
            this value.
        score_thr: Boxes with this score or less are dropped.
        max_per_img: The maximum number of detections, or -1 for no limit.
        vote_iou: Each kept box becomes the mean of the boxes whose IoU with it exceeds this value,
            weighted by their squared scores. None disables voting.
        nested_score_factor: Multiplies the score of a box that lies 65% within a higher-scoring
            detection of its class, since most such boxes are parts.
        relative_score_power: A score is multiplied by this power of its ratio to the highest of its
            class in the image. This ranks secondary boxes behind the top boxes of other images.

    Attributes:
        requires: What ``get_candidates`` reads from the map head.
    """

    requires: frozenset[str] = frozenset()

    def __init__(
        self,
        iou_thr: float = 0.3,
        score_thr: float = 1e-4,
        max_per_img: int = 100,
        vote_iou: float | None = None,
        nested_score_factor: float = 1,
        relative_score_power: float = 0,
    ) -> None:
        self.iou_thr, self.score_thr, self.max_per_img = iou_thr, score_thr, max_per_img
        self.vote_iou = vote_iou
        self.nested_score_factor = nested_score_factor
        self.relative_score_power = relative_score_power

    def get_candidates(self, bag: Bag, image: ImagePrediction) -> ScoredProposals:
        """Return boxes where there is no trained instance head.

        They are the heatmaps' connected regions or, without heatmaps, the whole image.
        """
        tag_scores = image.tag_scores
        if image.heatmaps is None:
            bboxes = tag_scores.new_tensor([[0, 0, *bag.sample.ori_shape[::-1]]])
            return ScoredProposals(bboxes, tag_scores[None], tag_scores)
        bboxes, labels, scores, _ = (
            values.to(tag_scores.device) for values in find_heatmap_regions(image.heatmaps)
        )
        scores = F.one_hot(labels, len(tag_scores)) * scores[:, None].clamp(0, 1) * tag_scores
        return ScoredProposals(bag.project_to_image(bboxes), scores, tag_scores)

    def __call__(self, candidates: ScoredProposals) -> tuple[InstanceData, InstanceData]:
        """Return the detections by descending score, and each class's unfiltered top box."""
        bboxes, scores = candidates.bboxes.float(), candidates.scores.float()
        inds, labels = (scores > self.score_thr).nonzero(as_tuple=True)
        if len(bboxes) == 0:
            empty = self._build_instances(bboxes, scores, inds, labels)
            return empty, empty.clone()
        # Only a higher-scoring box can suppress another, so the top few usually fix the result.
        values = scores[inds, labels]
        max_num = self.max_per_img if self.max_per_img >= 0 else len(values)
        num_candidates = max(_INITIAL_NUM_CANDIDATES, max_num)
        while True:
            top = values.topk(min(num_candidates, len(values))).indices
            groups = [labels[top]]
            if candidates.ensemble_inds is not None:
                groups.insert(
                    0, labels[top] + candidates.ensemble_inds[inds[top]] * scores.shape[1]
                )
            keep = top[self._suppress(bboxes[inds[top]], values[top], groups)][:max_num]
            if len(keep) == max_num or num_candidates >= len(values):
                break
            num_candidates *= 3
        all_labels = torch.arange(scores.shape[1], device=scores.device)
        detections = self._build_instances(bboxes, scores, inds[keep], labels[keep])
        detections.scores = self.rescore(detections.bboxes, detections.scores, detections.labels)
        scores_by_rank, order = detections.scores.sort(descending=True, stable=True)
        return (
            detections[order[scores_by_rank > self.score_thr]],
            self._build_instances(bboxes, scores, scores.argmax(0), all_labels),
        )

    def rescore(self, bboxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        """Return the detections' scores with the nested and relative factors. It is traceable."""
        if self.nested_score_factor == 1 and not self.relative_score_power:
            return scores
        class_scores = (labels[:, None] == labels) * scores
        is_inside = compute_containment_mask(bboxes, _NESTING_THR)
        max_scores, enclosing_scores = (
            F.pad(values, (0, 1), value=EPS).amax(1)
            for values in (class_scores, class_scores * is_inside)
        )
        factors = torch.where(enclosing_scores > scores, self.nested_score_factor, 1.0)
        return scores * factors * (scores / max_scores) ** self.relative_score_power

    def refine_bboxes(self, bboxes: Tensor, scores: Tensor, inds: Tensor, labels: Tensor) -> Tensor:
        """Return the boxes at ``inds`` of N×4 boxes with N×K scores, after any voting."""
        if self.vote_iou is None:
            return bboxes[inds]
        weights = (scores.T[labels] / scores[inds, labels][:, None]).square().nan_to_num(0, 0)
        return vote_bboxes(bboxes[inds], bboxes, weights, self.vote_iou)

    def _build_instances(
        self, bboxes: Tensor, scores: Tensor, inds: Tensor, labels: Tensor
    ) -> InstanceData:
        """Return the instances at ``inds`` and ``labels`` of N×4 boxes with N×K scores."""
        refined = self.refine_bboxes(bboxes, scores, inds, labels)
        return InstanceData(bboxes=refined, scores=scores[inds, labels], labels=labels)

    def _suppress(self, bboxes: Tensor, scores: Tensor, group_ids: list[Tensor]) -> Tensor:
        # Offsetting each group lets one call serve all groups; float64 keeps the offset exact.
        bboxes, scores = bboxes.double(), scores.double()
        keep = torch.arange(len(bboxes), device=bboxes.device)
        for ids in group_ids:
            keep = keep[nms(bboxes[keep] + ids[keep, None] * 2**20, scores[keep], self.iou_thr)]
        return keep
