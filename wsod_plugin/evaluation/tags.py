"""The metric of image-level classification."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from .precision_recall import compute_tag_curves
from .tables import compute_class_means, format_class_table


@METRICS.register_module()
class TagMetric(BaseMetric):
    """The mean over classes of the average precision of images ranked by ``tag_scores``.

    As in the VOC devkit, an image does not count for a class in its ``ignored_tags``.
    """

    default_prefix = 'tags'

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            tag_scores = sample['tag_scores'].float().cpu().numpy()
            self.results.append((tag_scores, sample['tags'], sample.get('ignored_tags', ())))

    def compute_metrics(self, results: list[tuple[Any, ...]]) -> dict[str, float]:
        tag_scores, tags, ignored_tags = zip(*results, strict=True)
        curves = compute_tag_curves(np.stack(tag_scores), tags, ignored_tags)
        table = {'tag AP': {label: curve.compute_ap() for label, curve in curves.items()}}
        print_log(f'\n{format_class_table(table, self.dataset_meta["classes"])}', 'current')
        return {'mAP': compute_class_means(table)['tag AP']}
