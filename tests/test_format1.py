"""Files that version 0.1.0 wrote. tests/data/format1 holds tiny models trained on generated scenes.

expected.json has the five top detections that version 0.1.0 gave with each on scene.png.
"""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT
from mmdet.apis import inference_detector, init_detector
from mmengine import Config

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.engine import WSODRunner
from wsod_plugin.errors import InputError
from wsod_plugin.utils.checkpoints import load_checkpoint

FIXTURES = ROOT / 'tests/data/format1'
EXPECTED = json.loads((FIXTURES / 'expected.json').read_text())


def assert_detections_match(method, bboxes, scores, labels):
    for *bbox, score, label in EXPECTED[method]:
        distances = np.abs(np.subtract(bboxes, bbox)).max(1) + 1e3 * np.not_equal(labels, label)
        assert distances.min() < 0.5
        assert scores[distances.argmin()] == pytest.approx(score, rel=0.03)


def read_run_config():
    return Config.fromstring((FIXTURES / 'map_refine/config.py.txt').read_text(), '.py')


@pytest.mark.parametrize('method', EXPECTED)
def test_checkpoints_give_the_same_detections(method):
    run = FIXTURES / (method if method == 'map_refine' else f'{method}.pth')
    result = WSODInferencer(run).detect(FIXTURES / 'scene.png')
    assert_detections_match(method, result.bboxes, result.scores, result.labels)


def test_mmdet_loads_a_run_from_its_config_and_checkpoint():
    model = init_detector(read_run_config(), str(FIXTURES / 'map_refine/epoch_5.pth'), device='cpu')
    instances = inference_detector(model, str(FIXTURES / 'scene.png')).pred_instances.numpy()
    assert_detections_match('map_refine', instances.bboxes, instances.scores, instances.labels)


def test_a_checkpoint_from_the_first_stage_is_refused():
    with pytest.raises(InputError, match='epoch 3 of an unfinished run'):
        WSODInferencer(FIXTURES / 'map_refine/epoch_3.pth')


def test_cooccurring_classes_keep_their_reduced_scores(tmp_path):
    checkpoint = torch.load(FIXTURES / 'sfcm.pth')
    checkpoint['meta']['dataset_meta']['inseparable'] = [0, 1]
    torch.save(checkpoint, tmp_path / 'model.pth')
    result = WSODInferencer(tmp_path / 'model.pth').detect(FIXTURES / 'scene.png')
    assert result.scores[result.labels == 0][0] == pytest.approx(EXPECTED['sfcm'][1][4] / 10, 0.03)


def test_an_interrupted_run_resumes(voc, tmp_path):
    shutil.copy(FIXTURES / 'map_refine/epoch_3.pth', tmp_path)
    config = read_run_config()
    config.train_dataloader.dataset.data_root = str(voc)
    config.merge_from_dict({'work_dir': str(tmp_path), 'resume': True})
    WSODRunner.from_cfg(config).train()
    before = torch.load(tmp_path / 'epoch_3.pth')['state_dict']
    after = load_checkpoint(tmp_path / 'epoch_5.pth')['state_dict']
    assert after['map_head.classifier.weight'].equal(before['map_head.classifier.weight'])
    assert not after['roi_head.fc_cls.weight'].equal(before['roi_head.scorer.weight'])
    assert len(WSODInferencer(tmp_path).detect(FIXTURES / 'scene.png').bboxes)
