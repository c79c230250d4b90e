"""Metrics of each class's top box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from .breakdown import classify_top_bboxes, compute_outcome_rates
from .samples import EvaluationSample
from .tables import compute_class_means, format_class_table


@METRICS.register_module()
class CorLocMetric(BaseMetric):
    """CorLoc, and the rate of each kind of localization error. All are means over classes."""

    default_prefix = 'loc'

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            self.results.append(classify_top_bboxes(EvaluationSample.from_data_sample(sample)))

    def compute_metrics(self, results: list[dict[int, str]]) -> dict[str, float]:
        table = compute_outcome_rates(results)
        print_log(f'\n{format_class_table(table, self.dataset_meta["classes"])}', 'current')
        return compute_class_means(table)


@METRICS.register_module()
class SingleLabelMetric(BaseMetric):
    """The ILSVRC metrics.

    ``top1_error`` and ``top5_error`` are rates over all images. Over the images that have boxes,
    ``gt_known_loc`` is the rate at which the true class's top box is correct, and ``top1_loc`` the
    rate at which the top class is correct too.
    """

    default_prefix = 'ilsvrc'

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            top_labels = sample['tag_scores'].argsort(descending=True)[:5].tolist()
            hits = [label in sample['tags'] for label in top_labels]
            outcomes = classify_top_bboxes(EvaluationSample.from_data_sample(sample)).values()
            self.results.append((hits[0], any(hits), bool(outcomes), 'correct' in outcomes))

    def compute_metrics(self, results: list[tuple[bool, ...]]) -> dict[str, float]:
        top1, top5, has_bboxes, is_localized = np.array(results).T
        metrics = {'top1_error': 1 - top1.mean(), 'top5_error': 1 - top5.mean()}
        if has_bboxes.any():
            metrics['gt_known_loc'] = is_localized[has_bboxes].mean()
            metrics['top1_loc'] = (is_localized & top1)[has_bboxes].mean()
        return {name: float(value) for name, value in metrics.items()}
