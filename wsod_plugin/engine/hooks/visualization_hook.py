"""Pictures of a test run, for ``--show-dir`` and ``--show``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...utils.images import read_image


@HOOKS.register_module()
class HeatMapVisualizationHook(Hook):
    """Passes each test image to the runner's visualizer, upright and named by its ``img_id``.

    Args:
        draw: Whether to draw. The test script's flags set this and the next three arguments.
        test_out_dir: Where to save. As in mmdet, a relative path is inside the log directory.
        show: Whether to open a window.
        wait_time: Seconds to show each picture.
        score_thr: Boxes with a lower score are not drawn, except the image's top box.
    """

    def __init__(
        self,
        draw: bool = False,
        test_out_dir: str | None = None,
        show: bool = False,
        wait_time: float = 0,
        score_thr: float = 0.3,
    ) -> None:
        self.draw, self.test_out_dir, self.score_thr = draw, test_out_dir, score_thr
        self.show, self.wait_time = show, wait_time

    def before_test(self, runner: Runner) -> None:
        if self.draw and self.test_out_dir:
            runner.logger.info(f'Pictures are saved in {Path(runner.log_dir, self.test_out_dir)}')

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Sequence[DetDataSample] | None = None,
    ) -> None:
        for sample in (outputs or ()) if self.draw else ():
            name = f'{Path(str(sample.img_id)).name}.jpg'
            runner.visualizer.add_datasample(
                name,
                read_image(sample.img_path)[..., ::-1],
                sample,
                draw_gt=False,
                show=self.show,
                wait_time=self.wait_time,
                out_file=self.test_out_dir and str(Path(runner.log_dir, self.test_out_dir, name)),
                pred_score_thr=self.score_thr,
            )
