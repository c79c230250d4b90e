"""Stopping a run whose loss diverges."""

from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...errors import InputError
from ..unwrap import unwrap_model


@HOOKS.register_module()
class DivergenceHook(Hook):
    """Raises ``InputError`` if the loss is not finite or has grown, before a checkpoint is saved.

    Args:
        max_ratio: The limit on the median loss of the last ``interval`` iterations, as a multiple
            of the stage's first loss or of 1, whichever is larger.
        interval: Iterations between checks, each of which synchronizes a GPU. The end of an epoch
            is checked too.
    """

    priority = 'ABOVE_NORMAL'

    def __init__(self, max_ratio: float = 20, interval: int = 50) -> None:
        self.max_ratio, self.interval = max_ratio, interval
        self._stage_losses: dict[frozenset[str], list[torch.Tensor]] = {}

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        # Each stage has its own loss names. Its list holds its first loss and the latest ones.
        losses = self._stage_losses.setdefault(frozenset(outputs), [])
        losses.append(outputs['loss'].detach())
        del losses[1 : -self.interval]
        is_last = self.is_last_train_iter(runner) or self.end_of_epoch(
            runner.train_dataloader, batch_idx
        )
        if not (is_last or self.every_n_train_iters(runner, self.interval)):
            return
        # A single overflow is normal under loss scaling, which skips that step.
        median = float(torch.stack(losses[1:] or losses).nan_to_num(float('inf')).median())
        weights = (w for w in unwrap_model(runner).parameters() if is_last and w.requires_grad)
        is_bounded = median <= self.max_ratio * max(1, float(losses[0]))
        if not is_bounded or not all(weight.isfinite().all() for weight in weights):
            raise InputError(
                f'Training diverged by iteration {runner.iter + 1}: the loss went from '
                f'{float(losses[0]):.3g} to {median:.3g}. Lower optim_wrapper.optimizer.lr.'
            )
