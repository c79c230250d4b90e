import math

import numpy as np
import pytest
import torch
from helpers import write_images
from mmdet.registry import DATASETS, PARAM_SCHEDULERS
from mmengine import Config

from wsod_plugin.apis.detector_config import build_schedule, write_detector_config
from wsod_plugin.datasets.formats import write_coco
from wsod_plugin.structures.results import ImageResult, Results

CLASSES = ['{{ fileDirname }}', '{{{$HOME:x}}}', 'it\'s "a\\b"); exit(', '猫']


def test_config_keeps_names_as_text_and_validates_on_held_out_images(tmp_path):
    names = [f'{index}.png' for index in range(6)]
    write_images(tmp_path, *names)
    result = ImageResult(None, 16, 24, np.float32([[1, 1, 9, 9]]), np.ones(1), np.array([3]))
    write_coco(Results([result] * 6, names, tmp_path, CLASSES), tmp_path / 'staging')
    write_detector_config(tmp_path / 'staging', tmp_path / 'out', CLASSES)
    config = Config.fromfile((tmp_path / 'staging').rename(tmp_path / 'out') / 'detector_config.py')
    split_names = []
    for loader in (config.train_dataloader, config.val_dataloader):
        dataset = DATASETS.build(loader.dataset)
        assert dataset.metainfo['classes'] == CLASSES
        assert dataset[0]['data_samples'].gt_instances.labels.tolist() == [3]
        split_names.append([sample['data_samples'].img_path[-5:] for sample in dataset])
    assert sorted(split_names[0] + split_names[1]) == names and all(split_names)


@pytest.mark.parametrize('num_images', [1, 48, 400, 7999, 100_000])
@pytest.mark.parametrize('batch_size', [2, 16])
def test_warmup_ends_within_a_tenth_of_the_schedule(num_images, batch_size):
    schedule, epoch_length = build_schedule(num_images), math.ceil(num_images / batch_size)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    arguments = dict(optimizer=optimizer, epoch_length=epoch_length)
    warmup = PARAM_SCHEDULERS.build(schedule['param_scheduler'][0], default_args=arguments)
    num_epochs = schedule['train_cfg']['max_epochs']
    assert not warmup.by_epoch and 10 * warmup.end < num_epochs * epoch_length
    assert num_epochs * num_images >= 4800
