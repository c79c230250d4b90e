"""Precision-recall curves of boxes and of tags.

Matching and integration are mmdet's functions, the ones behind its ``VOCMetric``.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from mmdet.evaluation.functional.mean_ap import average_precision, tpfp_default

from .samples import EvaluationSample


@dataclass
class PrecisionRecallCurve:
    """One class's predictions, by descending score.

    Attributes:
        scores: The score of each prediction.
        tp: The cumulative number of true positives.
        fp: The cumulative number of false positives.
        num_positives: The number of objects or tagged images. At least 1.
    """

    scores: np.ndarray
    tp: np.ndarray
    fp: np.ndarray
    num_positives: int

    @classmethod
    def from_matches(
        cls, scores: np.ndarray, tp: np.ndarray, fp: np.ndarray, num_positives: int
    ) -> 'PrecisionRecallCurve':
        """Accumulate unsorted 0/1 flags. A prediction with neither flag is ignored."""
        order = np.argsort(-scores, kind='stable')
        tp, fp = (flags[order].cumsum(dtype=float) for flags in (tp, fp))
        return cls(scores[order], tp, fp, num_positives)

    @property
    def recalls(self) -> np.ndarray:
        return self.tp / self.num_positives

    @property
    def precisions(self) -> np.ndarray:
        return self.tp / (self.tp + self.fp).clip(min=1)

    def compute_ap(self, mode: str = 'area') -> float:
        """Return the average precision. ``mode`` is 'area', or '11points' as for VOC2007."""
        return float(average_precision(self.recalls, self.precisions, mode))

    def count_matches(self, score_thr: float) -> tuple[float, float]:
        """Return the numbers of true and false positives that score at least ``score_thr``."""
        count = int((self.scores >= score_thr).sum())
        return (self.tp[count - 1], self.fp[count - 1]) if count else (0, 0)


def compute_bbox_curves(
    samples: Iterable[EvaluationSample], iou_thr: float = 0.5
) -> dict[int, PrecisionRecallCurve]:
    """Return the curve of each class that has an object which is not difficult."""
    matches = defaultdict(list)
    num_objects: Counter[int] = Counter()
    for sample in samples:
        num_objects.update(sample.gt_labels[~sample.ignore_flags].tolist())
        detections = np.column_stack([sample.bboxes, sample.scores])
        for label in np.unique(sample.labels).tolist():
            class_detections = detections[sample.labels == label]
            gt_mask = sample.gt_labels == label
            tp, fp = tpfp_default(
                class_detections,
                sample.gt_bboxes[gt_mask & ~sample.ignore_flags],
                sample.gt_bboxes[gt_mask & sample.ignore_flags],
                iou_thr,
                use_legacy_coordinate=True,
            )
            matches[label].append(np.vstack([class_detections[:, 4], tp, fp]))
    curves = {}
    for label in sorted(num_objects):
        scores, tp, fp = np.hstack([np.empty((3, 0)), *matches[label]])
        curves[label] = PrecisionRecallCurve.from_matches(scores, tp, fp, num_objects[label])
    return curves


def compute_tag_curves(
    tag_scores: np.ndarray, tags: Sequence[Sequence[int]], ignored_tags: Sequence[Sequence[int]]
) -> dict[int, PrecisionRecallCurve]:
    """Return the curve of each class that an image is tagged with.

    Args:
        tag_scores: Images × classes.
        tags: Each image's class indices.
        ignored_tags: Each image's classes for which it is neither positive nor negative.
    """
    is_positive, is_negative = np.zeros(tag_scores.shape, bool), np.ones(tag_scores.shape, bool)
    for index, (labels, ignored_labels) in enumerate(zip(tags, ignored_tags, strict=True)):
        is_positive[index, list(labels)] = True
        is_negative[index, [*labels, *ignored_labels]] = False
    curves = {}
    for label in np.flatnonzero(is_positive.any(0)).tolist():
        # Among equal scores negatives rank first, so that the order of the images has no effect.
        order = np.argsort(is_positive[:, label], kind='stable')
        scores, tp, fp = (table[order, label] for table in (tag_scores, is_positive, is_negative))
        curves[label] = PrecisionRecallCurve.from_matches(scores, tp, fp, int(tp.sum()))
    return curves
