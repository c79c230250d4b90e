"""From a run directory, a checkpoint or a shipped model's name to a detector."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmcv.transforms import Compose
from mmdet.registry import MODELS, TRANSFORMS
from mmengine import Config, ConfigDict, DefaultScope
from torch import nn

from ..engine.cached_features import load_images_upright
from ..errors import InputError
from ..models.detectors import WeakDetector
from ..models.detectors.calibration import DEFAULT_SCORE_THRESHOLD
from ..models.task_modules.segmenter import is_segmenter_available
from ..registration import register_all_modules
from ..utils.checkpoints import (
    find_latest_checkpoint,
    get_inference_cfg,
    get_step_numbers,
    list_checkpoints,
    load_checkpoint,
)
from ..utils.files import PathLike
from ..utils.hardware import resolve_device
from ..utils.shipped import WEIGHTS_DIRECTORY, config_path

__all__ = ['find_checkpoint', 'get_default_config', 'load_model', 'read_config', 'resolve_device']

_PACKAGE_NAME = __name__.partition('.')[0]
# Besides this package's types, a checkpoint's own description may name those of mmdet's Faster
# R-CNN, and the miner that the format 1 migration replaces. mmengine imports any other name.
_ALLOWED_TYPES = frozenset(
    [
        'AnchorGenerator',
        'BN',
        'ChannelMapper',
        'CrossEntropyLoss',
        'DeltaXYWHBBoxCoder',
        'DetDataPreprocessor',
        'FPN',
        'FasterRCNN',
        'HeatMapMiner',
        'L1Loss',
        'LoadAnnotations',
        'LoadImageFromFile',
        'MaxIoUAssigner',
        'PackDetInputs',
        'RPNHead',
        'RandomSampler',
        'ResNet',
        'Resize',
        'RoIAlign',
        'Shared2FCBBoxHead',
        'SingleRoIExtractor',
        'StandardRoIHead',
        'nms',
    ]
)
_FORBIDDEN_KEYS = ('checkpoint_path', 'backend_args', 'file_client_args')


@dataclass
class LoadedModel:
    """A detector on the CPU in eval mode, and what is stored with it.

    Attributes:
        cooccurring_labels: The classes that the training tags could not tell apart.
        inverted_labels: The classes whose heatmaps look inverted.
    """

    detector: nn.Module
    pipeline: Compose
    classes: list[str]
    checkpoint: Path
    score_thresholds: list[float]
    cooccurring_labels: list[int]
    inverted_labels: list[int]


def get_default_config() -> tuple[str, list[str]]:
    """Return the name of the best config that runs in this environment, and any warnings."""
    if is_segmenter_available():
        return 'map_refine_sam_dinov2s_voc', []
    return 'map_refine_dinov2s_voc', [
        'The segmenter is not available, so boxes are less accurate and there are no masks. It '
        'needs torch 2.4 or later and transformers (the "sam" extra).'
    ]


def read_config(name_or_file: PathLike) -> Config:
    """Execute a config file, or a shipped config by its name."""
    name = str(name_or_file)
    return Config.fromfile(name if Path(name).is_file() else config_path(name))


def find_checkpoint(run: PathLike) -> Path:
    """Return the checkpoint that a file, a work directory or a shipped model's name stands for."""
    path, shipped = Path(run), {file.stem: file for file in WEIGHTS_DIRECTORY.glob('*.pth')}
    if path.is_file():
        return path
    for directory in (path, path / 'run') if path.is_dir() else ():
        if latest := find_latest_checkpoint(directory):
            return latest
        if list_checkpoints(directory):
            raise InputError(f'Every checkpoint in {directory} is corrupt. Train the model again.')
    if path.is_dir() and (others := list(path.glob('*.pth'))):
        return max(others, key=get_step_numbers)
    if str(run) in shipped:
        return shipped[str(run)]
    raise InputError(f'{run} holds no checkpoint and is no shipped model ({", ".join(shipped)}).')


def load_model(run: PathLike, config: PathLike | None = None) -> LoadedModel:
    """Build the detector from the checkpoint's own description, or from ``config`` if given."""
    register_all_modules()
    path = find_checkpoint(run)
    checkpoint = load_checkpoint(path)
    meta = checkpoint.get('meta', {})
    if config:
        settings = get_inference_cfg(read_config(config))
    elif not (settings := _sanitize_cfg(meta.get('inference_cfg'), path)):
        raise InputError(f'Checkpoint {path} does not describe its model. Pass --config FILE.')
    classes = list(meta.get('dataset_meta', {}).get('classes', ()))
    if 'state_dict' not in checkpoint or not classes or not settings['pipeline']:
        raise InputError(f'{path} needs weights, class names and a config with a test pipeline.')
    with DefaultScope.overwrite_default_scope('mmdet'):
        detector = MODELS.build(ConfigDict(settings['model']))
        transforms = Compose(_restore_tuples(settings['pipeline'])).transforms
    try:
        detector.load_state_dict(checkpoint['state_dict'])
    except RuntimeError as error:
        raise InputError(f'{path} does not match its config: {error}') from error
    pipeline = Compose(load_images_upright(transforms))
    if not isinstance(detector, WeakDetector):
        thresholds = [DEFAULT_SCORE_THRESHOLD] * len(classes)
        return LoadedModel(detector.eval(), pipeline, classes, path, thresholds, [], [])
    calibration = detector.calibration
    if calibration.is_roi_head_untrained:
        raise InputError(
            f'{path} is from epoch {meta.get("epoch")} of an unfinished run, before its roi_head '
            'was trained. Run the training command again to finish it.'
        )
    return LoadedModel(
        detector.eval(),
        pipeline,
        classes,
        path,
        calibration.score_thresholds.tolist(),
        calibration.is_cooccurring.nonzero()[:, 0].tolist(),
        calibration.is_inverted.nonzero()[:, 0].tolist(),
    )


def _restore_tuples(pipeline: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """mmcv's ``Resize`` requires its ``scale`` as a tuple, which JSON stores as a list."""
    return [
        {**t, 'scale': tuple(t['scale'])} if isinstance(t.get('scale'), list) else t
        for t in pipeline
    ]


def _sanitize_cfg(value: Any, path: Path) -> Any:
    """Return a stored config without initializers. Raise if building it could run other code."""
    if isinstance(value, list | tuple):
        return [_sanitize_cfg(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    if 'type' in value and not _is_allowed_type(value['type']):
        raise InputError(
            f'Checkpoint {path} uses type={value["type"]!r}, which wsod_plugin does not register. '
            'Pass its config file with --config.'
        )
    for key in filter(value.get, _FORBIDDEN_KEYS):
        raise InputError(f'Checkpoint {path} sets {key}. Pass its config file with --config.')
    return {k: _sanitize_cfg(v, path) for k, v in value.items() if k not in ('init_cfg', '_scope_')}


def _is_allowed_type(name: Any) -> bool:
    classes = (registry.module_dict.get(str(name)) for registry in (MODELS, TRANSFORMS))
    is_ours = any(c and c.__module__.partition('.')[0] == _PACKAGE_NAME for c in classes)
    return isinstance(name, str) and (is_ours or name in _ALLOWED_TYPES)
