"""Phase 2 of Fewer is More: the detector (section 3.3)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from ...ops.bboxes import (
    EPS,
    bbox_area,
    compute_rank_prior,
    demote_secondary_scores,
    sample_bboxes,
    scale_bboxes,
)
from ...ops.heatmaps import normalize_by_max, subtract_border_mean
from ...ops.region_sums import compute_bbox_and_ring_means, compute_region_sums
from ...ops.tensor_utils import new_tensor_async
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals
from ..backbones.vgg_fcs import POOLED_SIZE, load_imagenet_fcs
from ..batching import average_losses, group_indices
from ..task_modules.heatmap_scorer import HeatmapScorer
from .base_instance_head import BaseInstanceHead

_REFERENCE_SIDE = 10  # In cells.
_STITCHED_LONG_SIDE = 20  # In cells.
_SCORINGS = ('relative', 'sigmoid')


class AdaptiveFC(nn.Linear):
    """Eq. 4: a 1×1 convolution, summed over each region.

    Args:
        in_features: The feature map's channels.
        out_features: The layer's width.
        ring: None gives the paper's plain sum, which favors large boxes. Otherwise the pooled value
            is the box's mean minus ``ring_weight`` times the mean of the ring out to this multiple
            of its size, times its area to ``size_power``.
        ring_weight: See ``ring``.
        bbox_margin: With a ring, boxes are first grown by this many cells, because a backbone
            responds to an object from beyond its edge.
        size_power: See ``ring``. The factor for a box of 10×10 cells is 10 at any power.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        ring: float | None = 1.4,
        ring_weight: float = 0.7,
        bbox_margin: float = 0.7,
        size_power: float = 0.5,
    ) -> None:
        super().__init__(in_features, out_features)
        self.size_power = size_power
        self.ring, self.ring_weight, self.bbox_margin = ring, ring_weight, bbox_margin

    def _pool(self, maps: Tensor, rois: Tensor, view_inds: Tensor | None) -> Tensor:
        if self.ring is None:
            return compute_region_sums(maps, rois, view_inds)
        rois = scale_bboxes(rois, margin=self.bbox_margin)
        means, ring_means, areas = compute_bbox_and_ring_means(maps, rois, self.ring, view_inds)
        factors = areas**self.size_power * _REFERENCE_SIDE ** (1 - 2 * self.size_power)
        return means.sub(ring_means, alpha=self.ring_weight) * factors

    def forward(  # type: ignore[override]
        self, feats: Tensor, rois: Tensor, view_inds: Tensor | None = None
    ) -> Tensor:
        """Map C×h×w features and N×4 RoIs in cells to N×``out_features``.

        With N ``view_inds``, the features are V×C×h×w.
        """
        # Both steps are linear, so pooling can run on whichever side has fewer channels.
        if self.in_features <= self.out_features:
            return super().forward(self._pool(feats, rois, view_inds))
        convolved = F.linear(feats.movedim(-3, -1), self.weight).movedim(-1, -3)
        return self._pool(convolved, rois, view_inds) + self.bias

    def forward_cells(self, feats: Tensor) -> Tensor:
        """Return h×w×``out_features``: the output for a 10×10 box in a map of each cell alone."""
        gain = (1 - self.ring_weight) * _REFERENCE_SIDE if self.ring else _REFERENCE_SIDE**2
        return super().forward(gain * feats.movedim(0, 2))


@MODELS.register_module()
class AdaptiveFCRoIHead(BaseInstanceHead):
    """The adaptive fc6, fc7 and a classifier, on sub-images or on the whole image.

    Args:
        in_channels: Of the backbone's features.
        num_classes: K.
        fc_out_channels: The width of fc6 and fc7.
        ring: See ``AdaptiveFC``.
        ring_weight: See ``AdaptiveFC``.
        bbox_margin: See ``AdaptiveFC``.
        pretrained: Start from VGG16's ImageNet layers, which need 512 and 4096 channels.
        dropout: The probability after fc6 and fc7.
        num_samples: The number of proposals sampled from each sub-image in training; None for all.
        scoring: 'sigmoid' scores a box by its own logit. 'relative' scores it by the image's
            probability times ``exp(-z)``, where its logit is z standard deviations below the
            class's highest; this keeps the order where sigmoids saturate.
        rank_power: The exponent of the prior that favors proposals listed early. 0 disables it.
        area_power: The exponent of the prior that favors large boxes. 0 disables it.
        loss: A ``PartialAggregationLoss``.
        size_power: See ``AdaptiveFC``.
        heatmap_scorer: Settings of a ``HeatmapScorer``. If not None, a score is multiplied by the
            box's fit to the map of ``compute_heatmaps``, and by that fit's ratio to the best box's.
        logit_power: With 'relative' scoring, the exponent of ``exp(-z)``.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        fc_out_channels: int = 4096,
        ring: float | None = 1.4,
        ring_weight: float = 0.7,
        bbox_margin: float = 0.7,
        pretrained: bool | str = False,
        dropout: float = 0.5,
        num_samples: int | None = None,
        scoring: str = 'relative',
        rank_power: float = 1,
        area_power: float = 0.4,
        loss: dict[str, Any] | None = None,
        size_power: float = 0.5,
        heatmap_scorer: dict[str, Any] | None = None,
        logit_power: float = 1,
    ) -> None:
        super().__init__(num_classes)
        self.heatmap_scorer = None if heatmap_scorer is None else HeatmapScorer(**heatmap_scorer)
        if scoring not in _SCORINGS:
            raise InputError(f'scoring must be one of {_SCORINGS}, not {scoring!r}.')
        self.pretrained, self.num_samples = pretrained, num_samples
        self.scoring, self.rank_power, self.area_power = scoring, rank_power, area_power
        self.logit_power = logit_power
        self.fc6 = AdaptiveFC(
            in_channels, fc_out_channels, ring, ring_weight, bbox_margin, size_power
        )
        self.fc7 = nn.Linear(fc_out_channels, fc_out_channels)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        self.classifier = nn.Linear(fc_out_channels, num_classes)
        self.aggregation = MODELS.build(loss or {'type': 'PartialAggregationLoss'})
        nn.init.normal_(self.fc6.weight, std=0.004)  # Sums of features are large.
        nn.init.normal_(self.classifier.weight, std=0.01)

    @torch.no_grad()
    def init_weights(self) -> None:
        if self.pretrained:
            fc6, fc7 = load_imagenet_fcs(self.pretrained)
            # On a 7×7 region of constant features, this reproduces ImageNet's fc6.
            gain = (1 - self.fc6.ring_weight) * (POOLED_SIZE + 2 * self.fc6.bbox_margin)
            scale = POOLED_SIZE**2 / gain if self.fc6.ring else 1
            self.fc6.load_state_dict({**fc6, 'weight': fc6['weight'].mean((1, 2)) * scale})
            self.fc7.load_state_dict(fc7)

    def _classify(self, hidden: Tensor) -> Tensor:
        return self.classifier(self.activation(self.fc7(self.activation(hidden)))).float()

    def forward(self, feats: Tensor, rois: Tensor) -> tuple[Tensor]:
        """Return N×K logits."""
        return (self._classify(self.fc6(feats, rois)),)

    def _select_proposals(self, bag: Bag) -> tuple[Tensor, list[int]]:
        """Return the proposals to score, and how many of them belong to each sub-image."""
        counts = bag.sample.get('num_proposals_per_sub_image', [len(bag.proposals)])
        if not (self.training and self.num_samples):
            return bag.proposals, counts
        parts = [sample_bboxes(part, self.num_samples) for part in bag.proposals.split(counts)]
        return torch.cat(parts), [len(part) for part in parts]

    def _forward_bags(self, bags: Sequence[Bag]) -> list[tuple[Tensor, list[int]]]:
        """Return the N×K logits and the counts of each of ``bags``, whose maps have one size."""
        rois, counts = zip(*map(self._select_proposals, bags), strict=True)
        view_counts = [
            count
            for bag, bag_counts in zip(bags, counts, strict=True)
            for count in (bag_counts if len(bag.features) > 1 else [sum(bag_counts)])
        ]
        feats = torch.cat([bag.features for bag in bags])
        view_inds = torch.repeat_interleave(torch.tensor(view_counts))
        hidden = self.fc6(feats, torch.cat(rois), view_inds.to(feats.device, non_blocking=True))
        return list(zip(self._classify(hidden).split(list(map(sum, counts))), counts, strict=True))

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        losses = []
        for inds in group_indices(bag.features.shape[1:] for bag in bags):
            group = [bags[index] for index in inds]
            for bag, (logits, counts) in zip(group, self._forward_bags(group), strict=True):
                labels = bag.get_multi_hot_labels(self.num_classes)
                losses.append({'loss_tags': self.aggregation(logits, labels, counts)})
        return average_losses(losses)

    def predict(self, bag: Bag, image: ImagePrediction | None = None) -> ScoredProposals:
        [(logits, counts)] = self._forward_bags([bag])
        proposals = bag.sample.proposals
        view_inds = proposals.sub_image_inds if len(bag.features) > 1 else 0
        bboxes = bag.project_to_image(bag.proposals, view_inds)
        num_clusters = proposals.ranks.new_tensor(bag.sample.get('sub_image_num_clusters', [1]))
        sub_image_logits = self.aggregation.aggregate(logits, counts)
        ensemble_inds = num_clusters[proposals.sub_image_inds]
        scores, tag_scores = logits.sigmoid(), []
        for m in num_clusters.unique():
            tag_scores.append(sub_image_logits[num_clusters == m].mean(0).sigmoid())
            if self.scoring == 'relative':
                in_cut = ensemble_inds == m
                relative_scores = _compute_relative_scores(logits[in_cut]) ** self.logit_power
                scores[in_cut] = relative_scores * tag_scores[-1]
        area_ratios = bbox_area(bboxes)[:, None] / math.prod(bag.sample.ori_shape)
        priors = compute_rank_prior(proposals.ranks, self.rank_power) * area_ratios**self.area_power
        if self.heatmap_scorer and len(bboxes):
            priors = priors * self._compute_heatmap_fits(bag, bboxes, self.heatmap_scorer)
        return ScoredProposals(
            bboxes, scores * priors, torch.stack(tag_scores).mean(0), ensemble_inds, is_aligned=True
        )

    def compute_heatmaps(self, feats: Tensor) -> Tensor:
        """Return K×h×w maps of C×h×w features, as the sum of two that are each in [0, 1].

        One is each cell's own logit, above the mean of the classes and of the border. The other is
        its linear contribution to the logit of the map's mean feature.
        """
        hidden = self.fc6.forward_cells(feats).float()
        logits = self._classify(hidden).movedim(2, 0)
        if self.num_classes > 1:
            logits = logits - logits.mean(0)
        # The gradient of the mean's logits, through the ReLUs that are active for it.
        mean = hidden.mean((0, 1)).relu()
        gradients = (self.classifier.weight * (self.fc7(mean) > 0)) @ self.fc7.weight * (mean > 0)
        contributions = F.linear(hidden - self.fc6.bias, gradients).movedim(2, 0)
        return normalize_by_max(subtract_border_mean(logits)) + normalize_by_max(contributions)

    def _compute_heatmap_fits(self, bag: Bag, bboxes: Tensor, scorer: HeatmapScorer) -> Tensor:
        """Return each fit times its ratio to the best, as N×K. ``bboxes`` are in image pixels."""
        if len(bag.features) > 1:
            height, width = bag.sample.ori_shape
            rows, columns = (
                max(1, round(side * _STITCHED_LONG_SIDE / max(height, width)))
                for side in (height, width)
            )
            feats = bag.stitch_features((rows, columns))
            bboxes = bboxes * new_tensor_async([columns / width, rows / height] * 2, bboxes)
        else:
            feats, bboxes = bag.feature_map, bag.proposals
        heatmaps = scorer.prepare_heatmaps(self.compute_heatmaps(feats), feats)
        return demote_secondary_scores(scorer.score_bboxes(heatmaps, bboxes))


def _compute_relative_scores(logits: Tensor) -> Tensor:
    if len(logits) == 0:
        return logits
    return ((logits - logits.amax(0)) / (logits.std(0, correction=0) + EPS)).exp()
