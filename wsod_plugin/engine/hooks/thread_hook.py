"""The number of threads for training steps."""

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner


@HOOKS.register_module()
class NumThreadsHook(Hook):
    """Limits torch's intra-op threads in training epochs.

    Steps of many small operations gain little from more threads, and become many times slower when
    another process delays one of the threads that wait for each other.
    """

    def __init__(self, num_threads: int = 1) -> None:
        self.num_threads = num_threads

    def before_train_epoch(self, runner: Runner) -> None:
        self._previous_num_threads = torch.get_num_threads()
        torch.set_num_threads(min(self.num_threads, self._previous_num_threads))

    def after_train_epoch(self, runner: Runner) -> None:
        torch.set_num_threads(self._previous_num_threads)
