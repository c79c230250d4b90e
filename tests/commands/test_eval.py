import json

import numpy as np
import pytest
from mmengine import Config
from PIL import Image
from scenes import CLASSES

from wsod_plugin.apis import WSODInferencer, evaluate
from wsod_plugin.apis.loading import find_checkpoint
from wsod_plugin.datasets.formats import read_tags
from wsod_plugin.engine import WSODRunner


def test_eval_agrees_with_the_test_tool(label_job, voc, run_wsod, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run_wsod('eval', label_job[0], voc, '--split', 'val')
    [metrics_path] = tmp_path.glob('eval_*/metrics.json')
    scores = json.loads(metrics_path.read_text())['scores']
    config = Config.fromfile(label_job[0] / 'run/config.py')
    config.test_dataloader.dataset.split = 'val'
    config.test_evaluator[1].eval_mode = 'area'
    config.load_from, config.work_dir = str(find_checkpoint(label_job[0])), str(tmp_path / 'test')
    expected = WSODRunner.from_cfg(config).test()
    keys = {'mAP': 'pascal_voc/mAP', 'CorLoc': 'loc/CorLoc', 'tag AP': 'tags/mAP'}
    for name, key in {**keys, 'part': 'loc/part', 'loose': 'loc/loose'}.items():
        assert scores[name] == pytest.approx(expected[key], abs=1e-4)
    assert scores['mAP'] > 0.5 and f'mAP {100 * scores["mAP"]:.1f}, AP75' in output
    assert Image.open(metrics_path.with_name('precision_recall.png')).size == (900, 300)


def test_eval_on_tags_matches_classes_by_name(label_job, voc, tmp_path):
    sklearn_metrics = pytest.importorskip('sklearn.metrics')
    name, images = CLASSES[2], read_tags(voc).images
    is_positive = [name in image.tags for image in images]
    rows = [f'{i.path},{name.upper() if p else "$aardvark$"}' for i, p in zip(images, is_positive)]
    (tmp_path / 'tags.csv').write_text('\n'.join(rows))
    summary = evaluate(label_job[0], tmp_path / 'tags.csv', tmp_path / 'out')
    inferencer = WSODInferencer(label_job[0])
    tag_scores = [inferencer.detect(image.path).tag_scores[2] for image in images]
    precisions, recalls, _ = sklearn_metrics.precision_recall_curve(is_positive, tag_scores)
    expected = -(np.diff(recalls) * np.maximum.accumulate(precisions)[:-1]).sum()
    assert summary.scores == {'tag AP': pytest.approx(expected)}
    assert '$aardvark$' in summary.notes[0] and CLASSES[0] not in summary.table


def test_eval_refuses_data_without_a_class_of_the_model(label_job, voc, run_wsod, tmp_path):
    (tmp_path / 'tags.csv').write_text(f'{voc}/VOC2007/JPEGImages/000000.jpg,aardvark')
    with pytest.raises(SystemExit, match='aardvark'):
        run_wsod('eval', label_job[0], tmp_path / 'tags.csv', '--out', tmp_path / 'out')
    assert not (tmp_path / 'out').exists()
