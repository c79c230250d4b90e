"""Interrupted, diverged and damaged runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import build_tiny_config, load_weights, train
from torch.testing import assert_close

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.engine import WSODRunner
from wsod_plugin.errors import InputError
from wsod_plugin.utils import files
from wsod_plugin.utils.hardware import resolve_device


@pytest.mark.parametrize('name', ['map_refine_dinov2s_voc', 'sfcm_vgg16_voc_frozen'])
def test_a_diverged_run_stops_without_a_final_checkpoint(name, voc, tmp_path):
    config = build_tiny_config(name, voc, tmp_path, **{'optim_wrapper.optimizer.lr': 100})
    with pytest.raises(InputError, match=r'diverged.*optimizer\.lr'):
        train(config)
    assert not (tmp_path / f'epoch_{config.train_cfg.max_epochs}.pth').exists()


def test_a_schedule_that_ends_in_the_first_stage_is_refused(voc, tmp_path):
    with pytest.raises(InputError, match='max_epochs=3, roi_head would stay untrained'):
        train(
            build_tiny_config(
                'map_refine_dinov2s_voc', voc, tmp_path, **{'train_cfg.max_epochs': 3}
            )
        )


def test_a_first_stage_checkpoint_never_uses_its_roi_head(map_refine, tmp_path):
    checkpoint = str(Path(map_refine.work_dir, 'epoch_3.pth'))
    with pytest.raises(InputError, match='unfinished run'):
        WSODInferencer(checkpoint)
    config = map_refine.cfg.copy()
    config.merge_from_dict({'load_from': checkpoint, 'work_dir': str(tmp_path)})
    assert WSODRunner.from_cfg(config).test()['loc/CorLoc'] > 0.6  # From the heatmaps.


@pytest.mark.parametrize('pointer', [b'', b'\0\0\0', b'/moved/epoch_9.pth'])
def test_resuming_falls_back_to_the_last_intact_checkpoint(pointer, map_refine, tmp_path):
    for name in ('epoch_8.pth', 'epoch_9.pth'):
        shutil.copy(Path(map_refine.work_dir, name), tmp_path)
    (tmp_path / 'epoch_9.pth').write_bytes((tmp_path / 'epoch_9.pth').read_bytes()[:-100])
    (tmp_path / 'last_checkpoint').write_bytes(pointer)
    assert WSODInferencer(tmp_path).model.checkpoint.name == 'epoch_8.pth'
    config = map_refine.cfg.copy()
    config.merge_from_dict({'resume': True, 'work_dir': str(tmp_path)})
    train(config)
    assert_close(load_weights(tmp_path), load_weights(map_refine.work_dir), rtol=1e-4, atol=1e-5)


def test_a_run_without_an_intact_checkpoint_is_named(tmp_path):
    (tmp_path / 'epoch_1.pth').write_bytes(b'')
    with pytest.raises(InputError, match=r'Every checkpoint in .* is corrupt'):
        WSODInferencer(tmp_path)


@pytest.mark.parametrize('description', [None, {'type': 'os.system'}, {'type': 'HeatMapMinerX'}])
def test_a_config_beside_a_checkpoint_is_not_executed(description, map_refine, tmp_path):
    checkpoint = torch.load(Path(map_refine.work_dir, 'epoch_9.pth'))
    checkpoint['meta']['inference_cfg'] = description and {'model': description, 'pipeline': []}
    torch.save(checkpoint, tmp_path / 'model.pth')
    (tmp_path / 'config.py').write_text(f'open({str(tmp_path / "executed")!r}, "w")')
    with pytest.raises(InputError, match='--config'):
        WSODInferencer(tmp_path)
    assert not (tmp_path / 'executed').exists()


def test_a_killed_writers_temporary_file_is_removed_and_a_live_one_kept(tmp_path):
    process = subprocess.Popen([sys.executable, '-S', '-c', ''])
    process.wait()
    with files.atomic_write_path(tmp_path / 'a') as live_path:
        live_path.touch()
        host, _, suffix = live_path.name.split('-')
        (tmp_path / f'{host}-{process.pid}-{suffix}').touch()
        files._swept_directories.clear()  # As in a new process.
        files.write_file(tmp_path / 'b', 'text')
    assert sorted(path.name for path in tmp_path.iterdir()) == ['a', 'b']


def test_mps_is_never_selected(voc, tmp_path, monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'mps')
    runner = WSODRunner.from_cfg(build_tiny_config('cam_vgg16_voc_frozen', voc, tmp_path))
    assert next(runner.model.parameters()).device.type in ('cpu', 'cuda')
    with pytest.raises(InputError, match="'mps' is not available"):
        resolve_device('mps')


def test_images_follow_the_preprocessors_buffers_and_not_the_threads_device(map_refine):
    preprocessor = type(map_refine.model.data_preprocessor)().to('meta')
    preprocessor._device = torch.device('cuda')  # What mmengine records, without the GPU's index.
    assert preprocessor.normalize(torch.zeros(1, 3, 2, 2)).device.type == 'meta'
