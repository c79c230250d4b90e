"""Scoring of result records against the boxes that a data set has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..structures.results import ImageResult
from .breakdown import classify_top_bboxes, compute_outcome_rates
from .precision_recall import PrecisionRecallCurve, compute_bbox_curves
from .samples import EvaluationSample
from .tables import ClassTable, compute_class_means


@dataclass
class BBoxScores:
    """Scores as fractions.

    Attributes:
        means: 'mAP' (the area under the curve at IoU 0.5), 'AP75' (at IoU 0.75) and 'CorLoc' as
            means over classes, and 'precision' and 'recall' over all boxes at IoU 0.5.
        table: 'AP', 'AP75', 'CorLoc' and the error breakdown of each class.
        curves: Each class's curve at IoU 0.5.
    """

    means: dict[str, float]
    table: ClassTable
    curves: dict[int, PrecisionRecallCurve]


def score_bboxes(
    results: Sequence[ImageResult],
    items: Sequence[dict[str, Any]],
    score_thresholds: Sequence[float] | None = None,
) -> BBoxScores | None:
    """Score ``results``, or return None if ``items`` have no boxes to score against.

    Args:
        results: One per item.
        items: Test-mode data infos. Those with ``trusted_instances`` are excluded, since their
            boxes were an input.
        score_thresholds: For each class, the lowest score that precision and recall count.
    """
    if not any(item['instances'] for item in items):
        return None
    samples = [
        EvaluationSample.from_result(result, item)
        for result, item in zip(results, items, strict=True)
        if 'trusted_instances' not in item
    ]
    curves = compute_bbox_curves(samples)
    if not curves:
        return None
    strict_curves = compute_bbox_curves(samples, iou_thr=0.75)
    table = {
        'AP': {label: curve.compute_ap() for label, curve in curves.items()},
        'AP75': {label: curve.compute_ap() for label, curve in strict_curves.items()},
        **compute_outcome_rates(map(classify_top_bboxes, samples)),
    }
    counts = [
        curve.count_matches(score_thresholds[label] if score_thresholds else 0)
        for label, curve in curves.items()
    ]
    tp, fp = map(sum, zip(*counts, strict=True))
    class_means = compute_class_means(table)
    means = {
        'mAP': class_means['AP'],
        'AP75': class_means['AP75'],
        'CorLoc': class_means['CorLoc'],
        'precision': float(tp / max(tp + fp, 1)),
        'recall': float(tp / sum(curve.num_positives for curve in curves.values())),
    }
    return BBoxScores(means, table, curves)
