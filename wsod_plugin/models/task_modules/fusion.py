"""SFCM's boxes: from the heatmaps, from selective search, or from both (section 3.2)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError
from ...ops.bboxes import compute_rank_prior, demote_secondary_scores
from ...ops.heatmaps import (
    find_connected_components,
    masks_to_bboxes,
    normalize_by_max,
    upsample_heatmaps,
)
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals
from .heatmap_scorer import HeatmapScorer
from .nms import RegionNMS

_UPSAMPLING = 4
_BRANCHES = ('heat_maps', 'proposals')
_SCORINGS = ('heat_map', 'roi_pool')


@MODELS.register_module()
class SSFCMFusion(RegionNMS):
    """Merges the heatmaps' boxes with the best proposals, by NMS.

    Args:
        branches: 'heat_maps', 'proposals' or both: the rows of the paper's Table 4.
        mask_thr: Eq. 5's threshold, as a fraction of each heatmap's maximum.
        per_region: One box per connected region, where Eq. 7 gives one around all regions.
        scoring: 'roi_pool' is the paper's: a proposal is pooled and classified, and a heatmap's box
            takes the image's score. With 'heat_map', every box scores its fit to the heatmap times
            the image's score.
        keep_above: With 'roi_pool', proposals with this score or less are dropped.
        scorer: With 'heat_map', the settings of ``HeatmapScorer``.
        smooth_regions: With 'heat_map', Eq. 5 thresholds the maps that the scorer has prepared.
        **nms: For ``RegionNMS``.
    """

    def __init__(
        self,
        branches: Sequence[str] = _BRANCHES,
        mask_thr: float = 0.2,
        per_region: bool = False,
        scoring: str = 'heat_map',
        keep_above: float = 0.75,
        scorer: dict[str, float] | None = None,
        smooth_regions: bool = False,
        **nms: Any,
    ) -> None:
        super().__init__(**nms)
        self.branches = [branches] if isinstance(branches, str) else branches
        if not self.branches or set(self.branches) - set(_BRANCHES) or scoring not in _SCORINGS:
            raise InputError(
                f'branches={branches!r} must be a subset of {_BRANCHES}, and scoring={scoring!r} '
                f'one of {_SCORINGS}.'
            )
        self.mask_thr, self.per_region, self.keep_above = mask_thr, per_region, keep_above
        self.scorer = HeatmapScorer(**scorer or {}) if scoring == 'heat_map' else None  # type: ignore[arg-type]
        self.smooth_regions = smooth_regions
        self.requires = frozenset({'heatmaps'})
        if scoring == 'roi_pool' and 'proposals' in self.branches:
            self.requires |= {'proposal_scores'}

    def get_candidates(self, bag: Bag, image: ImagePrediction) -> ScoredProposals:
        assert image.heatmaps is not None
        heatmaps, tag_scores = image.heatmaps, image.tag_scores
        prepared = (
            self.scorer.prepare_heatmaps(heatmaps, bag.feature_map) if self.scorer else heatmaps
        )
        bboxes, weights = [heatmaps.new_zeros(0, 4)], [heatmaps.new_zeros(0, len(heatmaps))]
        if 'heat_maps' in self.branches:
            region_bboxes, labels = self._find_regions(
                prepared if self.smooth_regions else heatmaps
            )
            prior = self.scorer.region_prior if self.scorer else tag_scores
            bboxes.append(region_bboxes)
            weights.append(F.one_hot(labels, len(heatmaps)) * prior)
        if 'proposals' in self.branches and len(bag.proposals):
            bboxes.append(bag.proposals)
            weights.append(self._get_proposal_weights(bag, image))
        all_bboxes, scores = torch.cat(bboxes), torch.cat(weights)
        if self.scorer and len(all_bboxes):
            scores = scores * self.scorer.score_bboxes(prepared, all_bboxes)
            scores = scores / max(1, self.scorer.region_prior)
            scores = demote_secondary_scores(scores) * tag_scores
        return ScoredProposals(bag.project_to_image(all_bboxes), scores, tag_scores)

    def _find_regions(self, heatmaps: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 5-7: return boxes in cells, and their labels."""
        masks = normalize_by_max(upsample_heatmaps(heatmaps.relu(), _UPSAMPLING)) >= self.mask_thr
        if self.per_region:
            _, bboxes, labels = find_connected_components(masks)
        else:
            bboxes, labels = masks_to_bboxes(masks), torch.arange(len(masks), device=masks.device)
        return bboxes / _UPSAMPLING, labels

    def _get_proposal_weights(self, bag: Bag, image: ImagePrediction) -> Tensor:
        if self.scorer:
            priors = compute_rank_prior(bag.sample.proposals.ranks, self.scorer.rank_power)
            return priors.expand(-1, len(image.tag_scores))
        scores = image.proposal_scores
        assert scores is not None
        # The highest is always kept, so that every class has a top box.
        return scores * ((scores > self.keep_above) | (scores == scores.amax(0)))
