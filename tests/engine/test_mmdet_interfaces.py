"""mmdet's and mim's own entry points, on our configs and checkpoints."""

import pickle
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import ROOT, build_tiny_config, run_tool, train
from mmdet.apis import DetInferencer, init_detector
from mmengine import Config
from mmengine.logging import HistoryBuffer
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

import wsod_plugin
from wsod_plugin.apis import WSODInferencer
from wsod_plugin.engine import WSODRunner
from wsod_plugin.models.backbones import TimmTrunk
from wsod_plugin.utils.checkpoints import find_latest_checkpoint


@pytest.fixture
def run_script(monkeypatch, capsys):
    def run_in_process(name, *arguments):
        monkeypatch.setattr(sys, 'argv', [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / 'tools' / name), run_name='__main__')
        return capsys.readouterr().out

    return run_in_process


@pytest.fixture
def trained(map_refine, tmp_path):
    """The config file and the checkpoint of a trained model."""
    map_refine.cfg.dump(tmp_path / 'config.py')
    return str(tmp_path / 'config.py'), str(find_latest_checkpoint(map_refine.work_dir))


def test_every_inferencer_gives_the_test_scripts_detections(trained, run_script, voc, tmp_path):
    run_script('test.py', *trained, '--out', tmp_path / 'out.pkl', '--work-dir', tmp_path)
    sample = pickle.loads((tmp_path / 'out.pkl').read_bytes())[0]
    path, expected = sample['img_path'], sample['pred_instances']
    [mmdet_result] = DetInferencer(*trained, device='cpu')(path, out_dir=tmp_path)['predictions']
    ours = WSODInferencer(trained[1])([path, Image.open(path), cv2.imread(path)])['predictions']
    for result in (mmdet_result, *ours):
        for key, values in expected.items():
            assert_close(torch.tensor(result[key][: len(values)]), values, atol=1e-3, rtol=0)
    picture = cv2.imread(str(tmp_path / 'vis' / Path(path).name))
    assert picture.shape[1] >= 2 * 500  # The detections and a heatmap.


def test_analyze_results_sorts_images_into_good_and_bad(trained, run_script, tmp_path):
    options = ['--cfg-options', 'test_dataloader.dataset.indices=2']
    run_script(
        'test.py',
        *trained,
        '--out',
        tmp_path / 'out.pkl',
        '--work-dir',
        tmp_path / 'logs',
        *options,
    )
    run_script(
        'analyze_results.py', trained[0], tmp_path / 'out.pkl', tmp_path, '--topk', 1, *options
    )
    assert [len(list(tmp_path.glob(f'{name}/*.jpg'))) for name in ('good', 'bad')] == [1, 1]


@pytest.mark.parametrize(
    'name',
    ['map_refine_dinov2s_voc', 'sfcm_vgg16_voc', 'fewer_is_more_vgg16_voc', 'oicr_vgg16_voc'],
)
def test_browse_dataset_and_get_flops(name, run_script, voc, tmp_path):
    config = build_tiny_config(name, voc, **{'train_dataloader.dataset.indices': 2})
    config.dump(path := tmp_path / 'config.py')
    run_script('browse_dataset.py', path, '--not-show', '--output-dir', tmp_path / 'pictures')
    assert len(list(tmp_path.glob('pictures/*.jpg'))) == 2
    output = run_script('get_flops.py', path, '--num-images', 1)
    assert float(output.split('Flops: ')[1].split()[0].rstrip('KMG')) > 0


def test_tta_keeps_map_refines_boxes_on_the_objects(trained, run_script, map_refine, tmp_path):
    def get_top_bboxes(*flags):
        run_script(
            'test.py',
            *trained,
            '--out',
            tmp_path / 'out.pkl',
            '--work-dir',
            tmp_path / 'logs',
            *flags,
        )
        samples = pickle.loads((tmp_path / 'out.pkl').read_bytes())
        return torch.cat([s['top_instances']['bboxes'][s['tags']] for s in samples])

    with pytest.warns(UserWarning, match='tta_pipeline'):
        differences = (get_top_bboxes('--tta') - get_top_bboxes()).abs().amax(1)
    assert 0 < differences.median() < 6


def test_tta_flips_before_the_cut(run_script, voc, tmp_path):
    config = build_tiny_config('fewer_is_more_vgg16_voc_phase2', voc, tmp_path)
    config.dump(tmp_path / 'config.py')
    torch.save({'state_dict': {}}, tmp_path / 'empty.pth')
    arguments = (tmp_path / 'config.py', tmp_path / 'empty.pth', '--out', tmp_path / 'out.pkl')
    run_script('test.py', *arguments, '--tta')
    bboxes = pickle.loads((tmp_path / 'out.pkl').read_bytes())[0]['pred_instances']['bboxes']
    assert len(bboxes) and (bboxes - bboxes.round()).abs().max() < 0.01  # As the proposals are.


def test_auto_scale_lr_follows_the_batch_size(voc, tmp_path):
    changes = {'auto_scale_lr.enable': True, 'train_cfg.max_epochs': 1, 'param_scheduler': None}
    runner = train(build_tiny_config('sfcm_vgg16_voc_frozen', voc, tmp_path, **changes))
    assert runner.optim_wrapper.optimizer.param_groups[-1]['lr'] == pytest.approx(4e-4 * 4 / 16)


def test_load_from_takes_an_mmdet_checkpoint_without_running_it(voc, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / 'executed',)

    weight = torch.randn(1, 1, 32)
    checkpoint = {
        'state_dict': {'backbone.model.cls_token': weight, 'rpn_head.rpn_cls.bias': torch.ones(3)},
        'meta': {'config': 'raise SystemExit', 'palette': np.arange(3), 'other': Payload()},
        'message_hub': {'log_scalars': {'train/loss': HistoryBuffer([1.0], [1])}},
    }
    torch.save(checkpoint, tmp_path / 'mmdet.pth')
    changes = {'load_from': str(tmp_path / 'mmdet.pth'), 'train_cfg.max_epochs': 1}
    runner = train(build_tiny_config('sfcm_vgg16_voc_frozen', voc, tmp_path, **changes))
    assert runner.model.backbone.model.cls_token.cpu().equal(weight)
    assert not (tmp_path / 'executed').exists()


def test_a_checkpoint_without_its_backbone_gets_the_pretrained_one(voc, tmp_path):
    config = build_tiny_config('cam_vgg16_voc_frozen', voc, tmp_path, **{'train_cfg.max_epochs': 2})
    options = {key: value for key, value in config.model.backbone.items() if key != 'type'}
    pretrained = TimmTrunk(**options).model.state_dict()
    save_file(pretrained, tmp_path / 'backbone.safetensors')
    config.model.backbone.pretrained = str(tmp_path / 'backbone.safetensors')
    train(config)
    has_backbone = [
        any('backbone' in key for key in torch.load(tmp_path / name)['state_dict'])
        for name in ('epoch_1.pth', 'epoch_2.pth')
    ]
    assert has_backbone == [False, True]
    model = init_detector(config, str(tmp_path / 'epoch_1.pth'), device='cpu')
    assert_close(model.backbone.model.state_dict(), pretrained)


@pytest.mark.parametrize('protocol', ['voc07_trainval', 'voc12', 'coco'])
def test_a_file_outside_the_checkout_inherits_each_protocol(protocol, tmp_path):
    name = f'{protocol}/mist_vgg16_{protocol}.py'
    (tmp_path / 'mine.py').write_text(f"_base_ = [__import__('wsod_plugin').config_path({name!r})]")
    config = Config.fromfile(tmp_path / 'mine.py')
    expected = Config.fromfile(wsod_plugin.config_path(f'_base_/datasets/{protocol}.py'))
    for split in ('train', 'test'):
        dataset = config[f'{split}_dataloader'].dataset
        assert dataset.pop('pipeline') and dataset == expected[f'{split}_dataloader'].dataset
    assert config.test_evaluator == expected.test_evaluator


def test_mim_finds_the_scripts_and_configs():
    # mim runs <package>/.mim/tools/train.py, and looks up config names in <package>/.mim/configs.
    directory = Path(wsod_plugin.__file__).parent / '.mim'
    assert (directory / 'configs/sfcm_vgg16_voc.py').is_file()
    assert '--work-dir' in run_tool(sys.executable, directory / 'tools/train.py', '--help').stdout


def test_the_plugin_patches_nothing_in_other_packages(map_refine):
    from mmengine.model import MMDistributedDataParallel
    from mmengine.optim import AmpOptimWrapper
    from mmengine.registry import OPTIM_WRAPPERS
    from mmengine.runner import runner

    assert isinstance(map_refine, WSODRunner) and torch.backends.mkldnn.enabled
    assert OPTIM_WRAPPERS.get('AmpOptimWrapper') is AmpOptimWrapper
    functions = (runner.init_dist, runner.get_device, torch.cuda.set_device)
    for function in (*functions, MMDistributedDataParallel.__init__):
        assert 'wsod_plugin' not in function.__code__.co_filename
