"""A second round of pseudo instances, from the instance head itself."""

from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..unwrap import unwrap_model

_CHECKPOINT_KEY = 'teacher_state_dict'


@HOOKS.register_module()
class SelfTrainingHook(Hook):
    """Makes a copy of the instance head the teacher of the remaining epochs.

    Checkpoints before the last one hold the teacher's weights, so that a run resumes exactly.

    Args:
        begin: The number of earlier epochs.
    """

    priority = 'ABOVE_NORMAL'  # FillCacheHook runs the teacher.

    def __init__(self, begin: int) -> None:
        self.begin = begin
        self._loaded_weights: dict[str, Any] | None = None

    def before_train_epoch(self, runner: Runner) -> None:
        detector = unwrap_model(runner)
        if runner.epoch >= self.begin and detector.pseudo_labeler and detector.teacher is None:
            teacher = detector.start_self_training()
            if runner.epoch > self.begin and self._loaded_weights:
                teacher.head.load_state_dict(self._loaded_weights)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._loaded_weights = checkpoint.get(_CHECKPOINT_KEY)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        teacher = unwrap_model(runner).teacher
        if teacher and checkpoint['meta']['iter'] < runner.max_iters:
            weights = teacher.head.state_dict()
            checkpoint[_CHECKPOINT_KEY] = {name: value.cpu() for name, value in weights.items()}
