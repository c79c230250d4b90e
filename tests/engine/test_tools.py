"""The scripts in tools/, and mmdet's own, as a researcher runs them."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import mmcv
import mmdet
import pytest
from helpers import (
    ROOT,
    TINY_BACKBONE,
    build_tiny_config,
    get_tool_environment,
    load_weights,
    run_tool,
    train,
)
from torch.testing import assert_close

from wsod_plugin.engine import WSODRunner
from wsod_plugin.utils.checkpoints import find_latest_checkpoint

TOOLS = ROOT / 'tools'
ON_CPU = {'CUDA_VISIBLE_DEVICES': ''}
# Plain SGD, since Adam turns rounding in a gradient near zero into a whole step.
SGD = {
    'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.1, weight_decay=0),
    'train_cfg.max_epochs': 2,
}
# Without random sampling, which differs between one process and two.
DETERMINISTIC_METHODS = {
    'sfcm_vgg16_voc_frozen': {'model.map_head.dropout': 0},
    'map_refine_dinov2s_voc': {
        'model.roi_head': None,
        'model.pseudo_labeler': None,
        'custom_hooks': [],
        'param_scheduler': [],
    },
    'oicr_dinov2s_voc': {
        'model.roi_head.num_samples': None,
        'model.roi_head.branch_extractor.dropout': 0,
    },
}


def find_free_port():
    with socket.create_server(('127.0.0.1', 0)) as server:
        return str(server.getsockname()[1])


def run_checked(*command, **options):
    done = run_tool(*command, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize('name', DETERMINISTIC_METHODS)
def test_two_processes_match_one(name, voc, tmp_path):
    single = build_tiny_config(name, voc, tmp_path / 'one', **SGD, **DETERMINISTIC_METHODS[name])
    two = build_tiny_config(name, voc, tmp_path / 'two', **SGD, **DETERMINISTIC_METHODS[name])
    two.train_dataloader.batch_size = 2
    two.dump(file := tmp_path / 'two.py')
    environment = dict(ON_CPU, WSOD_CACHE=str(tmp_path / 'cache'))
    run_checked(TOOLS / 'dist_train.sh', file, 2, PORT=find_free_port(), **environment)
    train(single)
    assert_close(
        load_weights(tmp_path / 'two'), load_weights(tmp_path / 'one'), atol=1e-4, rtol=1e-3
    )
    if name == 'sfcm_vgg16_voc_frozen':
        check_testing_on_two_nodes(single, file, tmp_path, environment)


def check_testing_on_two_nodes(single, file, tmp_path, environment):
    """Seven images do not divide evenly between the ranks."""
    single.load_from = str(find_latest_checkpoint(tmp_path / 'two'))
    command = [TOOLS / 'dist_test.sh', file, single.load_from, '1', '--work-dir']
    joined = dict(environment, NNODES='2', PORT=find_free_port())
    second_command = [*command, tmp_path / 'rank1']
    with subprocess.Popen(
        second_command, env=get_tool_environment(NODE_RANK='1', **joined)
    ) as node:
        run_checked(*command, tmp_path / 'rank0', NODE_RANK='0', **joined)
    assert node.returncode == 0
    # Ranks usually share one work directory, so only the first may write the scores.
    assert not list((tmp_path / 'rank1').glob('*/*.json'))
    [log] = (tmp_path / 'rank0').glob('*/*.json')
    scores, expected = json.loads(log.read_text()), WSODRunner.from_cfg(single).test()
    for key in ('pascal_voc/mAP', 'loc/CorLoc', 'tags/mAP'):
        assert scores[key] == pytest.approx(expected[key], abs=1e-4)


def test_one_ranks_failure_ends_the_job(voc, tmp_path):
    (tmp_path / 'fault.py').write_text(
        'from mmengine.hooks import Hook\n'
        'from mmengine.registry import HOOKS\n'
        '@HOOKS.register_module()\n'
        'class Fault(Hook):\n'
        '    def before_train_iter(self, runner, **_):\n'
        "        assert runner.rank == 0, 'rank 1 fails'\n"
    )
    config = build_tiny_config('mist_dinov2s_voc', voc, tmp_path, custom_hooks=[dict(type='Fault')])
    config.custom_imports.imports.append('fault')
    config.dump(file := tmp_path / 'config.py')
    done = run_tool(TOOLS / 'dist_train.sh', file, 2, cwd=tmp_path, PORT=find_free_port(), **ON_CPU)
    assert done.returncode and 'rank 1 fails' in done.stderr


@pytest.fixture
def outside_config(voc, tmp_path):
    (tmp_path / 'mine.py').write_text(f"""
_base_ = [__import__('wsod_plugin').config_path('sfcm_vgg16_voc.py')]
model = dict(
    backbone=dict(_delete_=True, **{TINY_BACKBONE}),
    map_head=dict(in_channels=32, channels=8, num_classes=3),
)
data = dict(data_root={str(voc)!r}, metainfo=dict(classes=('ball', 'crate', 'tent')))
train_dataloader = dict(dataset=data)
val_dataloader = dict(dataset=data)
test_dataloader = val_dataloader
train_cfg = dict(max_epochs=1)
""")
    return tmp_path / 'mine.py'


def test_a_config_outside_inherits_ours_and_the_flags_work(outside_config, tmp_path):
    flags = ['--amp', '--auto-scale-lr', '--resume', '--cfg-options', 'train_cfg.max_epochs=2']
    assert 'CorLoc' in run_checked(TOOLS / 'dist_train.sh', 'mine.py', *flags, cwd=tmp_path)
    flags = [
        'work_dirs/mine/epoch_2.pth',
        '--on-train',
        '--tta',
        '--show-dir',
        tmp_path / 'pictures',
    ]
    run_checked(TOOLS / 'dist_test.sh', 'mine.py', *flags, cwd=tmp_path)
    pictures = sorted((tmp_path / 'pictures').iterdir())
    assert len(pictures) == 24 and cv2.imread(str(pictures[0])).shape[1] >= 2 * 500


@pytest.mark.skipif(not list(Path(mmcv.__file__).parent.glob('_ext*')), reason='needs full mmcv')
def test_mmdets_own_scripts_run_our_config(outside_config, tmp_path):
    scripts = Path(mmdet.__file__).parent / '.mim/tools'
    run_checked(sys.executable, scripts / 'train.py', 'mine.py', cwd=tmp_path)
    arguments = ('mine.py', 'work_dirs/mine/epoch_1.pth')
    assert 'CorLoc' in run_checked(sys.executable, scripts / 'test.py', *arguments, cwd=tmp_path)


def test_slurm_gets_the_job(tmp_path):
    (srun := tmp_path / 'srun').write_text('#!/bin/sh\necho "$@"\n')
    srun.chmod(0o755)
    command = (TOOLS / 'slurm_train.sh', 'gpu', 'job', 'c.py', 'out', '--amp')
    line = run_checked(*command, GPUS='16', PATH=f'{tmp_path}:/usr/bin:/bin')
    assert '--ntasks=16' in line and '--gres=gpu:8' in line
    assert line.endswith('train.py c.py --work-dir=out --launcher=slurm --amp\n')


def test_the_cut_is_drawn(voc, tmp_path):
    image = voc / 'VOC2007/JPEGImages/000001.jpg'
    run_checked(sys.executable, TOOLS / 'draw_cut.py', image, tmp_path / 'cut.jpg', '-m', 3)
    assert cv2.imread(str(tmp_path / 'cut.jpg')).shape == (375 + 375 + 500, 3 * 500, 3)
