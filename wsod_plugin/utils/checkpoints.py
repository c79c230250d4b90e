"""Finding, reading and describing checkpoints, without running code from them."""

import json
import logging
import os
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.logging import print_log

from ..errors import InputError
from . import inert_pickle
from .files import PathLike
from .migration import migrate_checkpoint

FORMAT_VERSION = 2
_LOAD_ERRORS = (OSError, RuntimeError, EOFError, LookupError, ValueError, TypeError, AttributeError)


def load_checkpoint(path: PathLike) -> dict[str, Any]:
    """Return a checkpoint's tensors and plain data in the current format. Objects are discarded."""
    try:
        try:
            checkpoint = torch.load(path, 'cpu', weights_only=True)
        except pickle.UnpicklingError:
            checkpoint = torch.load(path, 'cpu', inert_pickle, weights_only=False)
            checkpoint = inert_pickle.remove_inert_objects(checkpoint)
    except (pickle.UnpicklingError, *_LOAD_ERRORS) as error:
        raise InputError(f'{path} cannot be read as a checkpoint: {error}') from error
    if not isinstance(checkpoint, dict):
        raise InputError(f'{path} is not a checkpoint of tensors and plain data.')
    meta = checkpoint.get('meta', {})
    meta.pop('config', None)  # mmengine would execute it when it resumes.
    if meta.get('wsod_format', 0) > FORMAT_VERSION:
        raise InputError(
            f'{path} has format {meta["wsod_format"]}. Upgrade wsod_plugin to read it.'
        )
    if meta.get('wsod_format') == 1:
        migrate_checkpoint(checkpoint)
    return checkpoint


def list_checkpoints(work_dir: PathLike) -> list[Path]:
    """Return a run's checkpoints, the latest first, also after the directory was moved."""
    paths = [*Path(work_dir).glob('epoch_*.pth'), *Path(work_dir).glob('iter_*.pth')]
    paths.sort(key=get_step_numbers, reverse=True)
    pointer = Path(work_dir, 'last_checkpoint')
    recorded = Path(
        os.fsdecode(pointer.read_bytes().strip(b'\0 \r\n')) if pointer.is_file() else ''
    )
    for latest in (Path(work_dir, recorded.name), recorded):
        if latest.is_file():  # Higher numbers are left over from an earlier, longer run.
            return [latest, *(p for p in paths if get_step_numbers(p) < get_step_numbers(latest))]
    return paths


def get_step_numbers(path: Path) -> list[int]:
    """Return the numbers in a checkpoint's name, as a sort key."""
    return [int(number) for number in re.findall(r'\d+', path.stem)]


def find_latest_checkpoint(work_dir: PathLike) -> Path | None:
    """Return a run's latest checkpoint that is not corrupt, or None if there is none."""
    for path in list_checkpoints(work_dir):
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is None:
                    return path
        except (zipfile.BadZipFile, *_LOAD_ERRORS):
            pass
        print_log(f'Checkpoint {path} is corrupt and is skipped.', 'current', logging.WARNING)
    return None


def get_inference_cfg(config: Config) -> dict[str, Any]:
    """Return a config's model and test pipeline as JSON data."""
    settings = config.to_dict()
    dataset = (settings.get('test_dataloader') or {}).get('dataset', {})
    while 'pipeline' not in dataset and dataset:
        dataset = dataset['datasets'][0] if 'datasets' in dataset else dataset.get('dataset', {})
    inference_cfg = {'model': settings['model'], 'pipeline': dataset.get('pipeline')}
    return json.loads(json.dumps(inference_cfg, default=str))


def make_checkpoint_plain(checkpoint: dict[str, Any]) -> None:
    """Rewrite an mmengine checkpoint in place so that torch loads it with ``weights_only``."""
    # The loss history is pickled objects, and only smooths the first log lines after a resume.
    hub = checkpoint['message_hub']
    hub['log_scalars'] = {}
    hub['resumed_keys'] = {key: True for key in hub['runtime_info']}
    for key in checkpoint.keys() - {'state_dict'}:
        checkpoint[key] = _to_builtin_types(checkpoint[key])


def _to_builtin_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_builtin_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_to_builtin_types(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
