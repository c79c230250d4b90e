"""CorLoc, and the classification of the top boxes that it counts as wrong."""

from collections.abc import Iterable

import numpy as np

from .samples import EvaluationSample

OUTCOMES = ('correct', 'part', 'group', 'loose', 'background')
# The name of each outcome's rate.
RATE_NAMES = ('CorLoc', *OUTCOMES[1:])


def classify_localization_error(bbox: np.ndarray, gt_bboxes: np.ndarray) -> str:
    """Return the first outcome that holds for ``bbox`` and the M×4 ground truth of its class.

    Widths and heights count one extra pixel, as in the VOC devkit.

    - correct: its IoU with an object exceeds 0.5.
    - part: at least 70% of it lies within one object.
    - group: it covers at least half of each of two objects.
    - loose: it covers half of one object, or has an IoU of at least 0.1 with one.
    - background: otherwise.
    """
    overlap_sizes = np.minimum(bbox[2:], gt_bboxes[:, 2:]) - np.maximum(bbox[:2], gt_bboxes[:, :2])
    intersections = (overlap_sizes + 1).clip(min=0).prod(1)
    area = (bbox[2:] - bbox[:2] + 1).prod()
    gt_areas = (gt_bboxes[:, 2:] - gt_bboxes[:, :2] + 1).prod(1)
    max_iou = (intersections / (area + gt_areas - intersections)).max()
    num_covered = (intersections >= 0.5 * gt_areas).sum()
    if max_iou > 0.5:
        return 'correct'
    if intersections.max() >= 0.7 * area:
        return 'part'
    if num_covered >= 2:
        return 'group'
    return 'loose' if num_covered or max_iou >= 0.1 else 'background'


def classify_top_bboxes(sample: EvaluationSample) -> dict[int, str]:
    """Return the outcome of the top box of each class that has an object, difficult or not."""
    outcomes = {}
    for label in np.unique(sample.gt_labels).tolist():
        class_mask = sample.labels == label
        if class_mask.any():
            top_bbox = sample.bboxes[class_mask][sample.scores[class_mask].argmax()]
            gt_bboxes = sample.gt_bboxes[sample.gt_labels == label]
            outcomes[label] = classify_localization_error(top_bbox, gt_bboxes)
        else:
            outcomes[label] = 'background'
    return outcomes


def compute_outcome_rates(image_outcomes: Iterable[dict[int, str]]) -> dict[str, dict[int, float]]:
    """Return, for each of ``RATE_NAMES``, its rate among the images of each class with objects."""
    counts: dict[int, np.ndarray] = {}
    for outcomes in image_outcomes:
        for label, outcome in outcomes.items():
            counts.setdefault(label, np.zeros(len(OUTCOMES)))[OUTCOMES.index(outcome)] += 1
    return {
        name: {label: float(counts[label][index] / counts[label].sum()) for label in sorted(counts)}
        for index, name in enumerate(RATE_NAMES)
    }
