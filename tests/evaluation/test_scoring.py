import numpy as np
import pytest
import torch
from mmdet.evaluation import VOCMetric

from wsod_plugin.evaluation import CorLocMetric
from wsod_plugin.evaluation.scoring import score_bboxes
from wsod_plugin.structures.results import ImageResult

FIRST, SECOND, BACKGROUND = [0, 0, 9, 9], [20, 0, 29, 9], [50, 50, 59, 59]


def make_result(bboxes, scores, labels=None):
    labels = np.zeros(len(scores), int) if labels is None else labels
    return ImageResult(None, 99, 99, np.float32(bboxes).reshape(-1, 4), np.float32(scores), labels)


def make_item(*bboxes, **fields):
    instances = [dict(bbox=bbox, bbox_label=0, ignore_flag=False) for bbox in bboxes]
    return dict(tags=[0], instances=instances, **fields)


def test_scores_match_reference_values():
    results = [
        make_result([FIRST], [0.9]),
        make_result([BACKGROUND, [20, 0, 29, 5]], [0.8, 0.7]),  # The second has an IoU of 0.6.
        make_result([FIRST], [1]),  # Tagged, but never boxed.
        make_result([FIRST], [1]),  # Given with --boxes.
    ]
    items = [*[make_item(FIRST, SECOND)] * 2, make_item(), make_item(FIRST, trusted_instances=[])]
    expected = dict(mAP=(1 + 2 / 3) / 4, AP75=1 / 4, CorLoc=0.5, precision=2 / 3, recall=0.5)
    assert score_bboxes(results, items).means == pytest.approx(expected)
    expected.update(precision=1, recall=0.25)
    assert score_bboxes(results, items, [0.85]).means == pytest.approx(expected)


def test_no_boxes_give_no_scores_and_no_detections_give_zero():
    assert score_bboxes([make_result([FIRST], [1])], [make_item()]) is None
    assert set(score_bboxes([make_result([], [])], [make_item(FIRST)]).means.values()) == {0}


@pytest.mark.parametrize('mode', ['area', '11points'])
def test_random_detections_score_as_in_the_metrics(mode):
    generator = np.random.default_rng(len(mode))
    results, items, samples = [], [], []
    for _ in range(40):
        corners = generator.uniform(0, 50, (generator.integers(5), 2))
        gt = np.float32(np.hstack([corners, corners + generator.uniform(20, 40, corners.shape)]))
        gt_labels, flags = generator.integers(3, size=len(gt)), generator.random(len(gt)) < 0.2
        bboxes = np.vstack([gt, gt, [BACKGROUND]]) + generator.normal(0, 3, (2 * len(gt) + 1, 4))
        labels = np.concatenate([gt_labels, generator.integers(3, size=len(gt) + 1)])
        results.append(result := make_result(bboxes, generator.random(len(bboxes)), labels))
        keys = ('bbox', 'bbox_label', 'ignore_flag')
        instances = [dict(zip(keys, row)) for row in zip(gt, gt_labels, flags)]
        items.append(dict(tags=gt_labels.tolist(), instances=instances))
        parts = dict(
            gt_instances=dict(bboxes=gt[~flags], labels=gt_labels[~flags]),
            ignored_instances=dict(bboxes=gt[flags], labels=gt_labels[flags]),
            pred_instances=dict(bboxes=result.bboxes, labels=labels, scores=result.scores),
        )
        samples.append({k: {f: torch.tensor(a) for f, a in v.items()} for k, v in parts.items()})

    def evaluate(metric):
        metric.dataset_meta = dict(classes=['a', 'b', 'c'])
        metric.process(None, samples)
        return metric.compute_metrics(metric.results)

    scores = score_bboxes(results, items)
    expected = evaluate(VOCMetric(eval_mode=mode))['mAP']
    assert 0.1 < expected < 0.9
    assert np.mean([c.compute_ap(mode) for c in scores.curves.values()]) == pytest.approx(expected)
    if mode == 'area':
        assert scores.means['mAP'] == pytest.approx(expected)
        assert scores.means['AP75'] == pytest.approx(
            evaluate(VOCMetric(0.75, eval_mode=mode))['mAP']
        )
        assert scores.means['CorLoc'] == evaluate(CorLocMetric())['CorLoc']
