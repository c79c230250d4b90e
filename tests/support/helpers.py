"""Small configs and inputs that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st
from mmengine import Config
from PIL import Image
from scenes import CLASSES

from wsod_plugin import config_path
from wsod_plugin.datasets.transforms import PackTagInputs
from wsod_plugin.engine import WSODRunner
from wsod_plugin.utils.checkpoints import find_latest_checkpoint, load_checkpoint

ROOT = Path(__file__).parents[2]
CHANNELS = 32
# Random patch features keep colour, which is enough to tell the scenes' shapes apart.
TINY_BACKBONE = dict(
    type='TimmTrunk',
    model_name='vit_tiny_patch16_224',
    pretrained=False,
    dynamic_img_size=True,
    patch_size=8,
    embed_dim=CHANNELS,
    num_heads=2,
    depth=1,
)


def _scale_down(settings):
    if isinstance(settings, list):
        for item in settings:
            _scale_down(item)
    if not isinstance(settings, dict):
        return
    type_name = settings.get('type')
    small = dict(num_classes=len(CLASSES), max_boxes=60, long_side=128, stride=8, size=32)
    settings.update({k: v for k, v in small.items() if settings.get(k)})
    if settings.get('short_side'):
        settings['short_side'] = (np.array(settings['short_side']) // 10).tolist()
    if 'in_channels' in settings:
        settings['in_channels'] = CHANNELS
    if type_name in ('RoIPoolExtractor', 'SubImageTagHead', 'AdaptiveFCRoIHead'):
        settings.update(in_channels=CHANNELS, fc_out_channels=32, pretrained=False)
    if type_name == 'GLPHead':
        settings['feat_channels'] = 32
    if type_name == 'SegmenterLabeler':
        settings['segmenter'] = dict(type='ColorSegmenter')
    if type_name in ('ConnectedRegionLabeler', 'SegmenterLabeler'):
        settings['bbox_margin'] = 0.25  # One layer of attention spreads little.
    if type_name == 'PatchHead':
        settings['temperature'] = 0.01  # Random features differ little.
    if type_name == 'RefineRoIHead':
        settings.update(anchors=dict(sides=(4, 6, 9), aspect_ratios=(1,)), refine_topk=30)
        settings['extractor'].update(cell_channels=8, reduction_channels=48, out_channels=128)
    if type_name in ('EpochBasedTrainLoop', 'LinearLR', 'SelfTrainingHook'):  # MapRefine's.
        settings.update({k: {15: 9, 19: 11}[v] for k, v in settings.items() if v in (15, 19)})
    if settings.get('milestones') == [15]:
        settings['milestones'] = [9]
    if type_name == 'ConceptHook':
        settings['max_images'] = 8
    if type_name == 'CalibrationHook':
        settings.update(max_images=12, images_per_class=8)
    if type_name == 'HoldoutSampler':
        settings['at_least'] = 48
    for value in settings.values():
        _scale_down(value)


def build_tiny_config(name, voc, work_dir='unused', **changes):
    """One of our configs, small enough to train on the scenes in a second."""
    settings = Config.fromfile(config_path(name)).to_dict()
    _scale_down(settings)
    settings['model'].update(backbone=TINY_BACKBONE, precision='float32')
    for split in ('train', 'val', 'test'):
        loader = settings[f'{split}_dataloader']
        loader['num_workers'] = 0
        loader['dataset'].update(data_root=str(voc), metainfo=dict(classes=CLASSES))
    config = Config(dict(settings, work_dir=str(work_dir), log_level='ERROR'))
    config.merge_from_dict({'train_dataloader.batch_size': 4, **changes})
    return config


def train(config):
    runner = WSODRunner.from_cfg(config)
    runner.train()
    return runner


def load_weights(work_dir):
    return load_checkpoint(find_latest_checkpoint(work_dir))['state_dict']


def get_tool_environment(**variables):
    path = os.pathsep.join([str(ROOT), '.'])
    return {**os.environ, 'PYTHON': sys.executable, 'PYTHONPATH': path, **variables}


def run_tool(*command, cwd=None, **variables):
    command = list(map(str, command))
    environment = get_tool_environment(**variables)
    return subprocess.run(
        command, cwd=cwd, env=environment, text=True, capture_output=True, timeout=300
    )


def pack_batch(image, tags=(), proposals=None, steps=(), **fields):
    """One BGR array as a data loader would hand it over."""
    results = dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2], tags=list(tags))
    results.update(fields)
    if proposals is not None:
        results['proposals'] = np.asarray(proposals, np.float32).reshape(-1, 4)
    for step in (*steps, PackTagInputs()):
        results = step(results)
    return {key: [value] for key, value in results.items()}


def generate_bboxes(count, height, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    corners = torch.rand(count, 2, 2, generator=generator).sort(1).values * 0.9
    corners[:, 1] += 0.1
    return (corners * torch.tensor([width, height])).flatten(1)


@st.composite
def box_lists(draw, side=64, min_size=1, max_size=8):
    """N×4 whole-numbered boxes with some area."""
    ends = st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted)
    pairs = draw(st.lists(st.tuples(ends, ends), min_size=min_size, max_size=max_size))
    return torch.tensor([[x[0], y[0], x[1], y[1]] for x, y in pairs]).float().view(-1, 4)


def write_images(directory, *names, size=(24, 16)):
    """An image for each name, each of its own color."""
    for number, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new('RGB', size, (number * 40 % 256, 90, 200)).save(directory / name)


def get_tags_by_name(data):
    return {image.name: image.tags for image in data.images}
