"""Retraining from an earlier run's instance head, whose stage is then shorter.

The map head is not continued: a few trusted boxes correct a heatmap that lies on the background
only if it is trained from scratch.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import Config

from ..utils.checkpoints import find_latest_checkpoint, get_inference_cfg, load_checkpoint
from ..utils.files import atomic_write_path

# In a subdirectory, so that it is not taken for one of the run's own checkpoints.
INITIAL_WEIGHTS_NAME = 'warm_start/weights.pth'
_STAGE_LENGTH_RATIO = 0.25


def _get_instance_stage_begin(config: Config) -> int | None:
    """Return the epoch after which only ``roi_head`` trains, or None if there is no such stage."""
    for hook in config.get('custom_hooks') or ():
        if hook['type'] == 'StageHook' and list(hook['stages'][-1]['heads']) == ['roi_head']:
            return hook['stages'][-1]['begin']
    return None


def find_initial_checkpoint(
    run_directory: Path, config: Config, classes: Sequence[str]
) -> dict[str, Any] | None:
    """Return the weights of ``run_directory`` to start from, if ``config`` can continue them.

    That requires the same model and classes, a frozen backbone, and a last stage for ``roi_head``.
    """
    if _get_instance_stage_begin(config) is None or not config.model.get('freeze_backbone'):
        return None
    if config.get('load_from') or (path := find_latest_checkpoint(run_directory)) is None:
        return None
    checkpoint = load_checkpoint(path)
    meta, weights = checkpoint.get('meta', {}), checkpoint.get('state_dict', {})
    if (
        meta.get('inference_cfg') != get_inference_cfg(config)
        or list(meta['dataset_meta'].get('classes', ())) != list(classes)
        or weights['calibration.is_roi_head_untrained']
    ):
        return None
    weights = {k: v for k, v in weights.items() if not k.startswith(('backbone.', 'map_head.'))}
    return {'meta': {'wsod_format': meta['wsod_format']}, 'state_dict': weights}


def shorten_instance_stage(config: Config) -> None:
    """End training, and the schedulers that end with it, after a quarter of the last stage.

    Self-training is not counted, and is never reached.
    """
    begin, end = _get_instance_stage_begin(config), config.train_cfg.max_epochs
    if self_training := config.get('default_hooks', {}).get('self_training'):
        end = min(end, self_training['begin'])
    assert begin is not None
    config.train_cfg.max_epochs = begin + math.ceil(_STAGE_LENGTH_RATIO * (end - begin))
    schedulers = config.get('param_scheduler') or []
    for scheduler in [schedulers] if isinstance(schedulers, dict) else schedulers:
        if scheduler.get('end') == end:
            scheduler['end'] = config.train_cfg.max_epochs


def write_initial_checkpoint(checkpoint: dict[str, Any], run_directory: Path) -> Path:
    """Store ``checkpoint`` with the run that starts from it, so that its config can repeat it."""
    with atomic_write_path(path := run_directory / INITIAL_WEIGHTS_NAME) as temp_path:
        torch.save(checkpoint, temp_path)
    return path
