import pickle

import numpy as np
import pytest
from helpers import build_tiny_config
from mmengine import Config

from wsod_plugin.apis import load_results
from wsod_plugin.apis.loading import find_checkpoint
from wsod_plugin.apis.training import plan_training
from wsod_plugin.engine import WSODRunner


def test_train_takes_a_repeated_dataset_and_writes_a_config_for_the_tools(voc, run_wsod, tmp_path):
    config = build_tiny_config('wsddn_dinov2s_voc', '', **{'train_cfg.max_epochs': 1})
    concat = dict(type='ConcatDataset', datasets=[config.train_dataloader.dataset] * 3)
    config.train_dataloader.dataset = dict(type='RepeatDataset', times=2, dataset=concat)
    config.dump(tmp_path / 'repeated.py')
    flags = ['--split', 'val', '--config', tmp_path / 'repeated.py', '--out', tmp_path / 'run']
    assert 'On the 7 training images' in run_wsod('train', voc, *flags)
    config = Config.fromfile(tmp_path / 'run/config.py')
    assert config.work_dir == str(tmp_path / 'run')
    config.load_from = (tmp_path / 'run/last_checkpoint').read_text()
    runner = WSODRunner.from_cfg(config)
    assert 'loc/CorLoc' in runner.test()
    assert (len(runner.train_dataloader.dataset), len(runner.test_dataloader)) == (14, 7)


def test_truncated_checkpoint_of_a_complete_run_is_rebuilt(voc, short_config, run_wsod, tmp_path):
    command = ('train', voc, '--split', 'val', '--config', short_config, '--out', tmp_path)
    expected = run_wsod(*command)
    checkpoint = find_checkpoint(tmp_path)
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert run_wsod(*command) == expected and checkpoint.stat().st_size > 1000


@pytest.fixture
def proposal_file(voc, tmp_path):
    bboxes = np.float32([[3, 5, 70, 61], [41, 33, 120, 90]])
    names = [f'JPEGImages/{path.name}' for path in voc.glob('*/JPEGImages/*')]
    path = tmp_path / 'proposals.pkl'
    path.write_bytes(pickle.dumps({name: {'bboxes': bboxes} for name in names}))
    return path, bboxes


def test_label_uses_the_proposal_file_of_cfg_options(
    voc, proposal_file, run_wsod, tmp_path, monkeypatch
):
    build_tiny_config('wsddn_dinov2s_voc', '', **{'train_cfg.max_epochs': 1}).dump(
        tmp_path / 'wsddn.py'
    )
    monkeypatch.chdir(tmp_path)
    option = 'train_dataloader.dataset.proposal_file=proposals.pkl'
    flags = ['--split', 'val', '--config', 'wsddn.py', '--cfg-options', option]
    run_wsod('label', voc, *flags, '--out', 'out')
    bboxes = np.vstack([image.bboxes for image in load_results('out').images])
    assert len(bboxes) >= 7
    assert np.abs(bboxes[:, None] - proposal_file[1]).max(2).min(1).max() < 0.02


def test_proposal_file_of_the_config_reaches_training_and_labeling(voc, proposal_file, tmp_path):
    path, bboxes = proposal_file
    changes = {'train_dataloader.dataset.proposal_file': path.name}
    build_tiny_config('wsddn_dinov2s_voc', tmp_path, **changes).dump(tmp_path / 'wsddn.py')
    plan = plan_training({'data_root': str(voc)}, tmp_path / 'wsddn.py', None)
    assert plan.config.train_dataloader.dataset.proposal_file == str(path)
    assert all(np.array_equal(item['proposals'], bboxes) for item in plan.items)
