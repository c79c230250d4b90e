import runpy

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scenes import scene
from torchvision.ops import box_iou

from wsod_plugin.errors import InputError
from wsod_plugin.proposals import (
    PROPOSAL_GENERATORS,
    edge_boxes,
    opencv_selective_search,
    selective_search,
)
from wsod_plugin.proposals.cached import CachedProposals

deterministic_generators = pytest.mark.parametrize('generate', [selective_search, edge_boxes])


@pytest.mark.parametrize('generate', [selective_search, opencv_selective_search, edge_boxes])
def test_the_shapes_are_found(generate):
    for seed in range(2):
        image, gt_bboxes, _ = scene(seed)
        boxes = generate(image, max_boxes=500)
        assert box_iou(torch.tensor(gt_bboxes), torch.tensor(boxes)).amax(1).min() > 0.7


@deterministic_generators
def test_fewer_boxes_are_the_first_of_more(generate):
    image = scene(3)[0]
    assert np.array_equal(generate(image, 10), generate(image, 200)[:10])


@deterministic_generators
@pytest.mark.parametrize('size', [(1, 1), (16, 16), (50, 4000), (4000, 3)])
@pytest.mark.parametrize('noise', [1, 256])
def test_extreme_sizes_give_boxes_inside_them(generate, size, noise):
    boxes = generate(np.random.randint(0, noise, (*size, 3), np.uint8))
    assert len(boxes) and boxes.dtype == np.float32
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= size[::-1]).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()


@deterministic_generators
def test_bad_arguments_are_refused(generate):
    with pytest.raises(InputError, match='BGR uint8'):
        generate(np.zeros((9, 9)))
    with pytest.raises(InputError, match='max_boxes'):
        generate(scene(0)[0], 10**6)


def test_overwritten_contrib_prints_the_repair(monkeypatch):
    monkeypatch.setattr(cv2, 'ximgproc', object())
    with pytest.raises(InputError, match='force-reinstall'):
        edge_boxes(scene(0)[0])


def test_a_bad_edge_model_is_named(tmp_path):
    (tmp_path / 'model.yml').write_text('not a model')
    with pytest.raises(InputError, match=r'model\.yml'):
        edge_boxes(scene(0)[0], model=str(tmp_path / 'model.yml'))


def test_a_large_rotated_jpeg_gives_boxes_in_its_own_upright_pixels(tmp_path):
    image, exif = Image.new('RGB', (2803, 1401), 'white'), Image.Exif()
    image.paste('red', (400, 200, 1400, 800))
    exif[0x0112] = 6
    image.save(tmp_path / 'large.jpg', exif=exif)
    boxes = torch.from_numpy(
        CachedProposals('selective_search', 50).for_file(tmp_path / 'large.jpg')
    )
    expected = torch.tensor([[601.0, 400, 1201, 1400], [0, 0, 1401, 2803]])
    assert (box_iou(expected, boxes).amax(1) > 0.85).all()  # The search blurs a small copy.


@pytest.fixture
def register_generator():
    yield PROPOSAL_GENERATORS.register_module('custom', force=True)
    del PROPOSAL_GENERATORS.module_dict['custom']


def test_a_registered_generator_is_cached_by_image_content(register_generator, tmp_path):
    calls = []

    @register_generator
    def generate_squares(image, max_boxes, side):
        calls.append(side)
        return [[0, 0, side, side]] * 9

    source = CachedProposals('custom', 2, side=5)
    for name, color in (('a.png', 'red'), ('copy.png', 'red'), ('a.png', 'red'), ('a.png', 'blue')):
        Image.new('RGB', (8, 8), color).save(tmp_path / name)
        assert source.for_file(tmp_path / name).tolist() == [[0, 0, 5, 5]] * 2
    assert len(calls) == 2


def test_editing_a_generator_invalidates_its_cache(register_generator, tmp_path):
    Image.new('RGB', (8, 8)).save(tmp_path / 'a.png')
    for side in (3, 4.5):
        (tmp_path / 'own.py').write_text(f'generate = lambda image, max_boxes: [[0, 0, {side}, 8]]')
        register_generator(runpy.run_path(str(tmp_path / 'own.py'))['generate'])
        assert CachedProposals('custom', 2).for_file(tmp_path / 'a.png')[0, 2] == side


def test_an_invalid_generator_is_named(register_generator):
    register_generator(lambda image, max_boxes: np.zeros((3, 5)))
    with pytest.raises(InputError, match=r"'custom'.*\(3, 5\)"):
        CachedProposals('custom', 2).generate(scene(0)[0])
    with pytest.raises(InputError, match='stride'):
        CachedProposals('custom', 2, stride=4)
    with pytest.raises(InputError, match='edge_boxes'):
        CachedProposals('edgeboxes', 2)
