import pytest
import torch
from helpers import box_lists
from hypothesis import given
from mmengine.structures import InstanceData

from wsod_plugin.models.task_modules.selection import (
    add_top_instances,
    rescore_shared_objects,
    suppress_nested_bboxes,
)


def make_instances(*rows):
    table = torch.tensor(rows, dtype=torch.float64)
    return InstanceData(bboxes=table[:, :4], labels=table[:, 4].long(), scores=table[:, 5])


def test_parts_groups_and_weak_boxes_go():
    boxes = make_instances(
        [0, 0, 10, 10, 0, 0.9],
        [1, 1, 4, 4, 0, 0.88],  # A part of the first.
        [0, 0, 30, 10, 0, 0.86],  # A group around it.
        [20, 0, 30, 10, 0, 0.84],
        [50, 0, 60, 10, 0, 0.02],
        [1, 1, 4, 4, 1, 0.01],  # Its class's best.
    )
    assert suppress_nested_bboxes(boxes).scores.tolist() == [0.9, 0.84, 0.01]


def test_a_top_box_is_added_only_where_its_class_has_none():
    kept, top = (
        make_instances([0, 0, 9, 9, 1, 0.9]),
        make_instances([1, 1, 5, 5, 0, 1e-9], [0, 0, 9, 9, 1, 0.9]),
    )
    assert add_top_instances(kept, top).labels.tolist() == [1, 0]


def test_each_tag_takes_an_object_of_its_own():
    instances = make_instances(
        [0, 0, 10, 10, 0, 0.9],
        [0, 0, 10, 11, 1, 0.8],  # Class 1 has no other object, so it takes this one.
        [20, 0, 30, 10, 0, 0.7],
        [40, 0, 50, 10, 0, 0.6],
        [40, 0, 50, 10, 1, 0.1],
    )
    rescored = rescore_shared_objects(instances, 0.1)
    assert rescored.labels.tolist() == [1, 0, 0, 0, 1]
    assert rescored.scores.tolist() == pytest.approx([0.8, 0.7, 0.6, 0.09, 0.01])
    assert instances.scores[0] == 0.9


@given(box_lists(side=6))
def test_rescoring_keeps_every_box_and_is_sorted(bboxes):
    scores, labels = torch.linspace(0.5, 1, len(bboxes)), torch.arange(len(bboxes)) % 3
    instances = InstanceData(bboxes=bboxes, scores=scores, labels=labels, old_scores=scores)
    rescored = rescore_shared_objects(instances, 0.25)
    assert sorted(rescored.old_scores.tolist()) == scores.tolist()
    assert set((rescored.scores / rescored.old_scores).tolist()) <= {0.25, 1}
    assert (rescored.scores.diff() <= 0).all() and rescored.scores[0] >= 0.5
