"""Checkpoints that load without running code, and that a kill cannot leave incomplete."""

import functools
import os
from collections import deque
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model

from ...utils.checkpoints import (
    FORMAT_VERSION,
    find_latest_checkpoint,
    get_inference_cfg,
    load_checkpoint,
    make_checkpoint_plain,
)
from ...utils.files import atomic_write_path, write_file
from ..unwrap import unwrap_model


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """mmengine's hook, with plain data, a format version and atomic writes.

    Only a run's final checkpoint holds a frozen pretrained backbone. Loading another one restores
    the backbone from its pretrained weights.
    """

    _has_loaded_backbone = False

    def before_run(self, runner: Runner) -> None:
        self.keep_ckpt_ids: deque[int] = deque()  # mmengine creates it only if there is a limit.
        if runner._resume and runner._load_from is None:
            latest = find_latest_checkpoint(runner.work_dir)
            runner._resume, runner._load_from = bool(latest), latest and str(latest)
        if runner._load_from and '://' not in runner._load_from:
            # mmengine's loader unpickles anything before torch 2.6, and then refuses its own files.
            runner.load_checkpoint = functools.partial(self._load_into_runner, runner)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        keys = checkpoint.get('state_dict', checkpoint)
        self._has_loaded_backbone = any('backbone.' in key for key in keys)

    def _load_into_runner(self, runner: Runner, filename: str, **_options: Any) -> dict[str, Any]:
        checkpoint = load_checkpoint(os.path.expanduser(filename))
        runner.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        _load_checkpoint_to_model(unwrap_model(runner), checkpoint)
        runner._has_loaded = True
        runner.logger.info(f'Load checkpoint from {filename}')
        return checkpoint

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta, state_dict = checkpoint['meta'], checkpoint['state_dict']
        meta.update(wsod_format=FORMAT_VERSION, inference_cfg=get_inference_cfg(runner.cfg))
        meta.setdefault('dataset_meta', {})
        is_restorable = getattr(unwrap_model(runner), 'can_restore_backbone', False)
        if is_restorable and not self._has_loaded_backbone and meta['iter'] < runner.max_iters:
            for key in [key for key in state_dict if key.startswith('backbone.')]:
                del state_dict[key]
        make_checkpoint_plain(checkpoint)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        # mmengine's deletes old checkpoints before it has written the new one, and writes in place.
        if self.keep_ckpt_ids and self.keep_ckpt_ids[-1] == step:
            return
        path = Path(self.out_dir, self.filename_tmpl.format(step)).absolute()
        is_full = len(self.keep_ckpt_ids) == self.max_keep_ckpts
        oldest_step = self.keep_ckpt_ids.popleft() if is_full else None
        self.keep_ckpt_ids.append(step)
        self.last_ckpt = str(path)
        runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        if not is_main_process():
            return
        with atomic_write_path(path) as temp_path:
            runner.save_checkpoint(
                str(temp_path.parent),
                temp_path.name,
                save_optimizer=self.save_optimizer,
                save_param_scheduler=self.save_param_scheduler,
                meta=meta,
                by_epoch=self.by_epoch,
            )
        write_file(Path(runner.work_dir, 'last_checkpoint'), os.fsencode(path))
        if oldest_step is not None:
            path.with_name(self.filename_tmpl.format(oldest_step)).unlink(missing_ok=True)
