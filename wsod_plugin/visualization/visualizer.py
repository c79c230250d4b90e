"""The visualizer behind ``--show-dir``, ``DetInferencer`` and ``browse_dataset.py``."""

from typing import Any

import mmcv
import numpy as np
from mmdet.registry import VISUALIZERS
from mmdet.structures import DetDataSample
from mmdet.visualization import DetLocalVisualizer

from .drawing import draw_bboxes, draw_caption, draw_heatmap, resize_for_display


@VISUALIZERS.register_module()
class WSODVisualizer(DetLocalVisualizer):
    """Draws side by side: the tags and true boxes, the detections, and their classes' heatmaps."""

    @classmethod
    def get_instance(cls, name: str = 'visualizer', **options: Any) -> 'WSODVisualizer':
        """The name is optional, as ``browse_dataset.py`` needs.

        A name in the config would make all runs of a process write to the first one's directory.
        """
        return super().get_instance(name, **options)

    def add_datasample(
        self,
        name: str,
        image: np.ndarray,
        data_sample: DetDataSample | None = None,
        draw_gt: bool = True,
        draw_pred: bool = True,
        show: bool = False,
        wait_time: float = 0,
        out_file: str | None = None,
        pred_score_thr: float = 0.3,
        step: int = 0,
    ) -> None:
        """Draw on an RGB image, with the arguments of ``DetLocalVisualizer``.

        The image's top detection is drawn even if it is below ``pred_score_thr``.
        """
        bgr, scale = resize_for_display(np.ascontiguousarray(image[..., ::-1], np.uint8))
        sample = DetDataSample() if data_sample is None else data_sample.numpy()
        classes, panels = self.dataset_meta['classes'], []
        if draw_gt and 'tags' in sample:
            instances = sample.gt_instances
            names = [classes[label] for label in instances.labels]
            panel = draw_bboxes(bgr, instances.bboxes * scale, instances.labels, names)
            panels.append(draw_caption(panel, ', '.join(classes[tag] for tag in sample.tags)))
        if draw_pred and 'pred_instances' in sample:
            instances = sample.pred_instances
            count = max(1, int((instances.scores >= pred_score_thr).sum()))
            labels, scores = instances.labels[:count], instances.scores[:count]
            captions = [f'{classes[k]} {s:.2f}' for k, s in zip(labels, scores, strict=True)]
            panels.append(draw_bboxes(bgr, instances.bboxes[:count] * scale, labels, captions))
            for index, label in enumerate(sample.get('heatmap_labels', ())):
                if label in labels:
                    panels.append(draw_heatmap(bgr, sample.heatmaps[index], classes[label]))
        drawn = np.hstack(panels or [bgr])
        self.set_image(drawn[..., ::-1])
        if show:
            self.show(drawn[..., ::-1], win_name=name, wait_time=wait_time)
        if out_file is not None:
            mmcv.imwrite(drawn, out_file)
        else:
            self.add_image(name, drawn[..., ::-1], step)
