"""Scoring boxes by their fit to heatmaps."""

from dataclasses import dataclass

from torch import Tensor

from ...ops.affinity import compute_saliency, smooth_by_similarity
from ...ops.bboxes import scale_bboxes
from ...ops.heatmaps import normalize_by_max, score_bboxes_by_heatmap


@dataclass
class HeatmapScorer:
    """Scores boxes by their fit to heatmaps. The defaults suit VGG16.

    A CNN's heatmap peaks at a discriminative part, extends past a small object and stops short of
    a large one's edges. So it is flattened, and boxes are compared after scaling and a margin.

    Args:
        temperature: Of the smoothing by feature similarity.
        smoothing_steps: How many times it is applied.
        raw_weight: The weight of the unsmoothed heatmap, which is added to the smoothed one.
        gain: The normalized heatmap is multiplied by this and clamped at 1.
        gamma: It is then raised to this power.
        bbox_scale: Boxes are scaled by this factor for the comparison.
        bbox_margin: They are then grown by this many cells.
        ring: See ``score_bboxes_by_heatmap``.
        coverage_power: See ``score_bboxes_by_heatmap``.
        rank_power: The exponent of the prior that favors proposals listed early.
        region_prior: The weight of a heatmap's own box, relative to the first proposal's.
        saliency_weight: If not 0, the map is multiplied by the sigmoid of this multiple of
            ``compute_saliency``, which suppresses cells that resemble the image's border.
    """

    temperature: float = 0.1
    smoothing_steps: int = 1
    raw_weight: float = 1
    gain: float = 2
    gamma: float = 0.7
    bbox_scale: float = 0.7
    bbox_margin: float = 1.5
    ring: float = 1.6
    coverage_power: float = 0.75
    rank_power: float = 0.3
    region_prior: float = 0.85
    saliency_weight: float = 0

    def prepare_heatmaps(self, heatmaps: Tensor, feats: Tensor) -> Tensor:
        """Return the K×h×w maps in [0, 1] that boxes are scored against."""
        smoothed = smooth_by_similarity(heatmaps, feats, self.temperature, self.smoothing_steps)
        combined = self.raw_weight * heatmaps + smoothed
        if self.saliency_weight:
            combined = combined * (self.saliency_weight * compute_saliency(feats)).sigmoid()
        return (self.gain * normalize_by_max(combined)).clamp(max=1) ** self.gamma

    def score_bboxes(self, prepared_heatmaps: Tensor, bboxes: Tensor) -> Tensor:
        """Return N×K scores."""
        bboxes = scale_bboxes(bboxes, self.bbox_scale, self.bbox_margin)
        return score_bboxes_by_heatmap(prepared_heatmaps, bboxes, self.ring, self.coverage_power)
