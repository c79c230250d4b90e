"""An mmdet config that trains Faster R-CNN on the COCO export."""

import math
import os
from pathlib import Path
from typing import Any

from ..utils.files import write_file
from .config_text import format_config

_HEADER = """# Faster R-CNN on the boxes that `wsod label` drew: tools/dist_train.sh THIS_FILE
# The validation images are held out from it, but their boxes are model-labelled too.
_base_ = ['mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py']
"""
# mmdet's 1x schedule has 12 epochs at 16 images per step, and 500 steps of warm-up.
_NUM_EPOCHS, _MILESTONES = 12, (8, 11)
_BASE_BATCH_SIZE, _NUM_WARMUP_STEPS = 16, 500
_MIN_NUM_SAMPLES = 4800  # Over the whole schedule: 2,400 steps on one device.


def write_detector_config(
    output_directory: Path, final_directory: Path, classes: list[str]
) -> Path:
    """Write ``detector_config.py`` for the ``coco/`` tree in ``output_directory``.

    The config refers to that tree in ``final_directory``, where both are moved afterwards.
    """
    # Parsing the annotations instead would take several times their size in memory.
    num_train_images, num_val_images = (
        len(os.listdir(output_directory / 'coco' / 'images' / split)) for split in ('train', 'val')
    )
    data_root = os.path.abspath(final_directory / 'coco')

    def get_dataset_cfg(split: str) -> dict[str, Any]:
        return {
            'data_root': data_root,
            'ann_file': _get_annotation_name(split),
            'data_prefix': {'img': f'images/{split}/'},
            'metainfo': {'classes': classes},
        }

    filter_cfg = {'filter_empty_gt': False, 'min_size': 1}
    train_dataset = {**get_dataset_cfg('train'), 'filter_cfg': filter_cfg}
    settings = {
        'custom_imports': {'imports': ['wsod_plugin']},
        'model': {'roi_head': {'bbox_head': {'num_classes': len(classes)}}},
        'train_dataloader': {'dataset': train_dataset},
        'auto_scale_lr': {'enable': True},
        **build_schedule(num_train_images),
    }
    val_split = 'val' if num_val_images else 'train'  # One image cannot be split.
    val_file = os.path.join(data_root, _get_annotation_name(val_split))
    for name in ('val', 'test'):
        settings[f'{name}_dataloader'] = {'dataset': get_dataset_cfg(val_split)}
        settings[f'{name}_evaluator'] = {'ann_file': val_file}
    write_file(path := output_directory / 'detector_config.py', _HEADER + format_config(settings))
    return path


def build_schedule(num_images: int) -> dict[str, Any]:
    """Return mmdet's 1x schedule, with its epochs multiplied for a small training set."""
    factor = math.ceil(_MIN_NUM_SAMPLES / (_NUM_EPOCHS * num_images))
    if num_images < _BASE_BATCH_SIZE * _NUM_WARMUP_STEPS:
        # In epochs, so that it is a twelfth of the schedule on any number of devices.
        warmup = {'end': factor, 'by_epoch': True, 'convert_to_iter_based': True}
    else:
        warmup = {'end': _NUM_WARMUP_STEPS, 'by_epoch': False}
    checkpoint_hook = {'type': 'SafeCheckpointHook', 'interval': factor, 'max_keep_ckpts': 2}
    return {
        'train_cfg': {'max_epochs': factor * _NUM_EPOCHS, 'val_interval': factor},
        'param_scheduler': [
            {'type': 'LinearLR', 'start_factor': 0.001, **warmup},
            {'type': 'MultiStepLR', 'milestones': [factor * epoch for epoch in _MILESTONES]},
        ],
        'default_hooks': {'checkpoint': checkpoint_hook},
    }


def _get_annotation_name(split: str) -> str:
    return f'annotations/instances_{split}.json'
