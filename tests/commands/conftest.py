"""Fixtures for the command's tests: one MapRefine with a tiny backbone, trained once."""

import json
import shutil

import pytest
from helpers import build_tiny_config

from wsod_plugin.apis import label
from wsod_plugin.cli import main


@pytest.fixture(scope='session')
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp('config') / 'tiny.py'
    changes = {
        'train_dataloader.sampler.at_least': 80,
        'optim_wrapper.paramwise_cfg': dict(custom_keys=dict(map_head=dict(lr_mult=30))),
        'log_level': 'INFO',
        'model.backbone.fc_norm': True,  # A final norm would remove the contrast of the shapes.
    }
    build_tiny_config('map_refine_dinov2s_voc', '', **changes).dump(path)
    return path


@pytest.fixture(scope='session')
def short_config(tmp_path_factory):
    """A config of two steps per epoch, for tests that do not depend on accuracy."""
    path = tmp_path_factory.mktemp('config') / 'short.py'
    changes = {'train_dataloader.sampler.at_least': 8, 'train_dataloader.sampler.at_most': 8}
    build_tiny_config('map_refine_dinov2s_voc', '', **changes).dump(path)
    return path


@pytest.fixture(scope='session')
def label_job(voc, config, tmp_path_factory):
    """The output directory and the summary of ``label`` on the scenes. Do not modify it."""
    output_directory = tmp_path_factory.mktemp('labeled')
    return output_directory, label(voc, output_directory, config)


@pytest.fixture
def labeled(label_job, tmp_path):
    """A copy of the output directory of ``label_job``."""
    return shutil.copytree(label_job[0], tmp_path / 'labeled')


@pytest.fixture
def run_wsod(capsys):
    """A function that runs the command in this process, and returns what it printed."""

    def run_command(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run_command


@pytest.fixture(scope='session')
def read_annotations():
    """A function that returns the annotations in a directory's COCO file, by image name."""

    def read_coco_file(directory):
        content = json.loads((directory / 'detections.json').read_text())
        return {
            image['file_name']: [a for a in content['annotations'] if a['image_id'] == image['id']]
            for image in content['images']
        }

    return read_coco_file
