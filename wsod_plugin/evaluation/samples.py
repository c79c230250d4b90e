"""One image's predictions and ground truth, in the form that the scoring functions take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..structures.results import ImageResult


@dataclass
class EvaluationSample:
    """N predicted and M ground-truth instances. Boxes are ``x1, y1, x2, y2``.

    Attributes:
        bboxes: N×4.
        scores: N.
        labels: N class indices.
        gt_bboxes: M×4.
        gt_labels: M class indices.
        ignore_flags: M booleans, true for difficult objects and crowds.
    """

    bboxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    gt_bboxes: np.ndarray
    gt_labels: np.ndarray
    ignore_flags: np.ndarray

    @classmethod
    def from_result(cls, result: ImageResult, item: dict[str, Any]) -> 'EvaluationSample':
        """Pair a result with a test-mode data info.

        Predictions are dropped for a class that the image is tagged with but has no box of: they
        are neither true nor false positives.
        """
        instances = item['instances']
        gt_labels = np.array([instance['bbox_label'] for instance in instances], int)
        unboxed_labels = {*item['tags'], *item.get('ignored_tags', ())} - {*gt_labels.tolist()}
        keep = ~np.isin(result.labels, list(unboxed_labels))
        return cls(
            result.bboxes[keep],
            result.scores[keep],
            result.labels[keep].astype(int),
            np.array([instance['bbox'] for instance in instances], np.float32).reshape(-1, 4),
            gt_labels,
            np.array([instance['ignore_flag'] for instance in instances], bool),
        )

    @classmethod
    def from_data_sample(cls, sample: dict[str, Any]) -> 'EvaluationSample':
        """Convert what a metric receives. The predictions are its ``top_instances``, if any."""
        # mmdet's own detectors have no top_instances.
        predicted = sample.get('top_instances', sample['pred_instances'])
        gt, ignored = sample['gt_instances'], sample['ignored_instances']
        gt_bboxes, gt_labels = (
            np.concatenate([gt[key].cpu().numpy(), ignored[key].cpu().numpy()])
            for key in ('bboxes', 'labels')
        )
        return cls(
            predicted['bboxes'].float().cpu().numpy(),
            predicted['scores'].float().cpu().numpy(),
            predicted['labels'].cpu().numpy(),
            gt_bboxes,
            gt_labels,
            np.arange(len(gt_labels)) >= len(gt['labels']),
        )
