"""Result files for the PASCAL VOC evaluation server. mmdet's ``CocoMetric`` writes COCO's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from ..datasets.formats.voc import VOC_OFFSET
from ..utils.files import write_file


@METRICS.register_module()
class VOCResultFiles(BaseMetric):
    """Write ``results/VOC<year>/Main/<competition>_det_<split>_<class>.txt`` below ``out_dir``.

    The coordinates are VOC's, as in the XML export: 1-based, with both ends included.
    """

    default_prefix = 'voc_server'

    def __init__(
        self, out_dir: str, year: int = 2012, split: str = 'test', competition: str = 'comp4'
    ) -> None:
        super().__init__()
        self.output_directory = Path(out_dir, 'results', f'VOC{year}', 'Main')
        self.stem = f'{competition}_det_{split}'

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            instances = sample['pred_instances']
            columns = [instances[key].tolist() for key in ('labels', 'scores', 'bboxes')]
            self.results.append((sample['img_id'], columns))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        classes = self.dataset_meta['classes']
        lines: list[list[str]] = [[] for _ in classes]
        for image_id, columns in results:
            for label, score, bbox in zip(*columns, strict=True):
                sides = ' '.join(f'{side:.1f}' for side in np.add(bbox, VOC_OFFSET))
                lines[label].append(f'{image_id} {score:.6g} {sides}\n')
        for name, class_lines in zip(classes, lines, strict=True):
            write_file(self.output_directory / f'{self.stem}_{name}.txt', ''.join(class_lines))
        print_log(f'Result files are in {self.output_directory}', 'current')
        return {}
