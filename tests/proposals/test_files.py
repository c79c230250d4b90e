import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from wsod_plugin.errors import InputError
from wsod_plugin.proposals.files import ImageInfo, read_proposal_file

IDS = ['000005', '000007']
IMAGES = [ImageInfo(id, Path(f'JPEGImages/{id}.jpg'), (50, 200)) for id in IDS]
BOXES = [np.array([[0, 3, 150, 40], [5, 6, 70, 20]], 'f4'), np.array([[9, 8, 199, 49]], 'f4')]
SCORES = [np.array([0.9, 0.1]), np.array([0.5])]
MATLAB = [boxes[:, [1, 0, 3, 2]] + 1 for boxes in BOXES]


def build_cell_array(arrays):
    table = np.empty((1, len(arrays)), object)
    for column, array in enumerate(arrays):
        table[0, column] = array
    return table


def reverse_rows(arrays):
    return [array[::-1] for array in arrays]


PICKLES = {
    'detectron': dict(boxes=reverse_rows(BOXES), scores=reverse_rows(SCORES), indexes=[5, 7]),
    'wetectron': dict(boxes=BOXES[::-1], scores=SCORES[::-1], ids=[7, 5]),
    'detectron2': dict(ids=IDS, boxes=BOXES, objectness_logits=SCORES),
    'mmdet2': [np.c_[pair] for pair in zip(BOXES, SCORES)],
    'mmdet3': {
        f'JPEGImages/{i}.jpg': dict(bboxes=b, scores=s) for i, b, s in zip(IDS, BOXES, SCORES)
    },
}
MATS = {
    'selective search': dict(
        boxes=build_cell_array(MATLAB[::-1]), images=build_cell_array(IDS[::-1])
    ),
    'edge boxes': dict(
        boxes=build_cell_array(reverse_rows(MATLAB)),
        boxScores=build_cell_array(reverse_rows(SCORES)),
    ),
}


def assert_reads_as_boxes(path):
    assert [b.tolist() for b in read_proposal_file(path, IMAGES)] == [b.tolist() for b in BOXES]


@pytest.mark.parametrize('protocol', [2, 5])
@pytest.mark.parametrize('layout', PICKLES)
def test_pickles(layout, protocol, tmp_path):
    (tmp_path / 'p.pkl').write_bytes(pickle.dumps(PICKLES[layout], protocol))
    assert_reads_as_boxes(tmp_path / 'p.pkl')


@pytest.mark.parametrize('layout', MATS)
def test_mat_files(layout, tmp_path):
    savemat(tmp_path / 'p.mat', MATS[layout])
    assert_reads_as_boxes(tmp_path / 'p.mat')


def test_one_file_per_image(tmp_path):
    savemat(tmp_path / f'{IDS[0]}.mat', dict(boxes=MATLAB[0], scores=SCORES[0]))  # MCG.
    savemat(tmp_path / f'{IDS[1]}_boxes.mat', dict(boxes=BOXES[1]))  # Fast R-CNN.
    assert_reads_as_boxes(tmp_path)


@pytest.mark.parametrize(
    ('content', 'reason'),
    [
        (BOXES[:1], 'for 1 images'),
        (dict(boxes=BOXES, ids=[1, 2]), 'other ids'),
        (MATLAB, 'swapped'),
        ([np.zeros((50_001, 4))] * 2, 'limit'),
        ('text', 'cannot be read'),
    ],
)
def test_a_file_that_does_not_fit_is_refused(content, reason, tmp_path):
    (tmp_path / 'p.pkl').write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=reason):
        read_proposal_file(tmp_path / 'p.pkl', IMAGES)


def test_a_pickle_runs_no_code(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'made'),)

    (tmp_path / 'p.pkl').write_bytes(pickle.dumps([DirectoryCreator()]))
    with pytest.raises(InputError):
        read_proposal_file(tmp_path / 'p.pkl', IMAGES)
    assert not (tmp_path / 'made').exists()


def test_voc2012_test_ids_without_their_year(tmp_path):
    ids = ['2009_000001', '2008_000004', '2008_000001']
    images = [ImageInfo(id, Path(f'{id}.jpg'), (50, 50)) for id in ids]
    boxes = [np.array([[0, 0, side, side]]) for side in (10, 20, 30)]
    (tmp_path / 'p.pkl').write_bytes(pickle.dumps(dict(boxes=boxes, indexes=[1, 4, 1])))
    assert [b[0, 2] for b in read_proposal_file(tmp_path / 'p.pkl', images)] == [30, 20, 10]
    with pytest.raises(InputError, match='other ids'):  # Either year's entry could be meant.
        read_proposal_file(tmp_path / 'p.pkl', images[:2])
