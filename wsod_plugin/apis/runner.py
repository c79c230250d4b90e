"""Training through mmengine's runner, with a progress bar in place of its console log."""

import logging
import os
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from torch import nn
from tqdm import tqdm

from ..engine import WSODRunner
from ..engine.unwrap import unwrap_model
from ..errors import InputError
from ..utils.files import write_file
from .loading import find_checkpoint

# Receives the name of a stage, and the fraction of it that is complete.
ProgressCallback = Callable[[str, float], None]


def run_training(
    config: Config,
    staged_directory: Path,
    final_directory: Path,
    device: str | None,
    on_progress: ProgressCallback | None = None,
) -> nn.Module:
    """Train and return a model in ``staged_directory``, from its last checkpoint if it has one.

    ``last_checkpoint`` then refers to ``final_directory``, where the run is moved.
    """
    final_directory = Path(os.path.abspath(final_directory))
    settings = {
        **config.to_dict(),
        'work_dir': str(staged_directory),
        'device': device,
        'resume': any(staged_directory.glob('*.pth')),
        # mmengine shares loggers by name, and its default name is the time in seconds.
        'experiment_name': uuid.uuid4().hex,
    }
    if settings['resume']:
        settings['load_from'] = None
    try:
        runner = _QuietRunner.from_cfg(Config(settings))
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        raise InputError(f'The config cannot be built: {error}') from error
    runner.register_hook(_ProgressHook(on_progress), 'LOWEST')
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore', FutureWarning)
            runner.train()
    finally:
        # The logger stays the process's current one, and must not append to a hashed log file.
        for handler in runner.logger.handlers[1:]:
            runner.logger.removeHandler(handler)
            handler.close()
    checkpoint_path = final_directory / find_checkpoint(staged_directory).name
    write_file(staged_directory / 'last_checkpoint', os.fsencode(checkpoint_path))
    return unwrap_model(runner)


class _QuietRunner(WSODRunner):
    """A runner that prints errors only. Its log file is complete."""

    def build_logger(self, *args: Any, **options: Any) -> MMLogger:
        logger = super().build_logger(*args, **options)
        logger.handlers[0].setLevel(logging.ERROR)
        return logger

    def dump_config(self) -> None:
        """Do nothing: the job has written ``config.py``."""


class _ProgressHook(Hook):
    def __init__(self, on_progress: ProgressCallback | None) -> None:
        self.on_progress = on_progress

    def before_train(self, runner: Runner) -> None:
        is_done = runner.iter == runner.max_iters
        self.progress_bar = tqdm(
            None, 'Training', runner.max_iters, initial=runner.iter, mininterval=1, disable=is_done
        )

    def after_train_iter(self, runner: Runner, *args: Any, **batch: Any) -> None:
        self.progress_bar.update()
        if self.on_progress:
            self.on_progress('Training', (runner.iter + 1) / runner.max_iters)

    def after_train(self, runner: Runner) -> None:
        self.progress_bar.close()
