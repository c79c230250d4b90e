import numpy as np
import pytest
import torch

from wsod_plugin.evaluation import CorLocMetric, SingleLabelMetric, TagMetric
from wsod_plugin.evaluation.breakdown import classify_localization_error

BOX, BACKGROUND = [0, 0, 9, 9], [50, 50, 59, 59]


def make_instances(*rows):
    table = torch.tensor(rows, dtype=torch.float32).view(-1, 5)
    return dict(bboxes=table[:, :4], labels=table[:, 4].long(), scores=torch.ones(len(table)))


def make_sample(gt, top, ignored=(), **fields):
    parts = dict(gt_instances=gt, ignored_instances=ignored, top_instances=top, pred_instances=top)
    return {**{key: make_instances(*rows) for key, rows in parts.items()}, **fields}


def evaluate(metric, samples, classes='abc'):
    metric.dataset_meta = dict(classes=classes)
    metric.process(None, samples)
    return metric.compute_metrics(metric.results)


@pytest.mark.parametrize(
    ('bbox', 'outcome'),
    [
        ([0, 0, 9, 5], 'correct'),
        ([0, 0, 9, 4], 'part'),  # With the extra pixel, an IoU of exactly 0.5.
        ([0, 0, 29, 9], 'group'),
        ([0, 0, 12, 25], 'loose'),
        (BACKGROUND, 'background'),
    ],
)
def test_localization_error_is_classified(bbox, outcome):
    assert classify_localization_error(np.array(bbox), np.array([BOX, [20, 0, 29, 9]])) == outcome


def test_corloc_is_a_mean_over_present_classes_and_counts_difficult_objects():
    samples = [
        make_sample([[*BOX, 0]], [[*BOX, 0], [*BOX, 2]]),
        make_sample([[*BOX, 0]], [[*BACKGROUND, 0], [*BOX, 1]], ignored=[[*BOX, 1]]),
    ]
    scores = evaluate(CorLocMetric(), samples)
    assert (scores['CorLoc'], scores['background']) == (0.75, 0.25)


def test_tag_map_matches_reference_value():
    rows = [([0.9, 0.1], [0]), ([0.8, 0.7], [1]), ([0.3, 0.2], [0])]
    samples = [dict(tag_scores=torch.tensor(scores), tags=tags) for scores, tags in rows]
    assert evaluate(TagMetric(), samples, 'ab')['mAP'] == pytest.approx(((1 + 2 / 3) / 2 + 1) / 2)


def test_tag_map_skips_an_image_for_its_ignored_tags():
    samples = [
        dict(tag_scores=torch.tensor([0.9, 0.9]), tags=[], ignored_tags=[0]),
        dict(tag_scores=torch.tensor([0.5, 0.5]), tags=[0, 1], ignored_tags=[]),
    ]
    assert evaluate(TagMetric(), samples, 'ab')['mAP'] == (1 + 0.5) / 2


def test_tag_map_of_tied_scores_is_independent_of_the_image_order():
    samples = [dict(tag_scores=torch.ones(1), tags=tags) for tags in ([0], [])]
    assert [evaluate(TagMetric(), s, 'a')['mAP'] for s in (samples, samples[::-1])] == [0.5, 0.5]


def test_ilsvrc_metrics_with_seven_classes():
    ranking = torch.arange(7.0, 0, -1)
    samples = [
        make_sample([[*BOX, label]], [[*bbox, label]], tags=[label], tag_scores=ranking)
        for label, bbox in ((0, BOX), (0, BACKGROUND), (4, BOX), (5, BOX))
    ]
    expected = dict(top1_error=0.5, top5_error=0.25, gt_known_loc=0.75, top1_loc=0.25)
    assert evaluate(SingleLabelMetric(), samples) == expected
