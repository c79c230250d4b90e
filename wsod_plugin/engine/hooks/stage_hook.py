"""Training one head after another."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...errors import InputError
from ..unwrap import unwrap_model


@HOOKS.register_module()
class StageHook(Hook):
    """Switches the trained heads within one run, so that resuming works in any stage.

    Args:
        stages: In order, dicts of ``begin`` (the number of earlier epochs) and ``heads``.
    """

    priority = 'ABOVE_NORMAL'  # The other hooks read the stage.

    def __init__(self, stages: Sequence[dict[str, Any]]) -> None:
        self.stages = stages

    def before_train(self, runner: Runner) -> None:
        last_stage = self.stages[-1]
        if runner.max_epochs <= last_stage['begin']:
            raise InputError(
                f'With train_cfg.max_epochs={runner.max_epochs}, {", ".join(last_stage["heads"])} '
                f'would stay untrained: its stage begins after epoch {last_stage["begin"]}. Raise '
                "max_epochs, or lower the stage's begin in custom_hooks and param_scheduler."
            )

    def before_train_epoch(self, runner: Runner) -> None:
        detector = unwrap_model(runner)
        begun = [stage['heads'] for stage in self.stages if stage['begin'] <= runner.epoch]
        detector.set_trained_heads(begun[-1])
        is_pending = any('roi_head' in stage['heads'] for stage in self.stages) and not any(
            'roi_head' in heads for heads in begun
        )
        detector.calibration.is_roi_head_untrained.fill_(is_pending)
