import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.datasets import XMLDataset
from PIL import Image
from pycocotools import mask as mask_utils
from pycocotools.coco import COCO

from wsod_plugin.datasets import TagDataset
from wsod_plugin.datasets.formats import read_results, read_tags, write_coco, write_voc, write_yolo
from wsod_plugin.datasets.formats.export_images import assign_splits, get_flat_stems
from wsod_plugin.structures.results import ImageResult, Results
from wsod_plugin.utils.images import read_image

CLASSES = ['no', '<b>&"猫', 'a: {{b}}\\', 'empty']
NAMES = ['cat/1.jpg', 'dog/1.jpg', 'dog/1.png', 'dog/#a b.v2.bmp', 'classes.jpg']
HEIGHT, WIDTH = 48, 64
INTERVALS = st.tuples(st.integers(0, 45), st.integers(3, 48)).map(lambda p: (p[0], min(sum(p), 48)))
INSTANCES = st.lists(st.tuples(INTERVALS, INTERVALS, st.integers(0, 3)), max_size=3, unique=True)


def build_results(root, rows_by_name, classes=CLASSES):
    """Write an image per name. Its rows are x1, y1, x2, y2, label."""
    images = []
    for number, (name, rows) in enumerate(rows_by_name.items()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new('RGB', (WIDTH, HEIGHT), (number * 20, 9, 9)).save(root / name)
        table = np.array(rows, np.float32).reshape(-1, 5)
        scores, labels = np.linspace(0.9, 0.5, len(table)), table[:, 4].astype(int)
        images.append(ImageResult(root / name, HEIGHT, WIDTH, table[:, :4], scores, labels))
    return Results(images, list(rows_by_name), root, classes)


def write_exports(results, directory):
    for write in (write_coco, write_voc, write_yolo):
        write(results, directory)


def list_objects(bboxes, labels, classes):
    return sorted((classes[label], *np.round(bbox, 3)) for bbox, label in zip(bboxes, labels))


def list_trusted_objects(dataset):
    return {
        item['img_path']: list_objects(
            [instance['bbox'] for instance in item['trusted_instances']],
            [instance['bbox_label'] for instance in item['trusted_instances']],
            dataset.metainfo['classes'],
        )
        for item in dataset.items()
    }


@settings(max_examples=8)
@given(st.lists(INSTANCES, min_size=len(NAMES), max_size=len(NAMES)))
def test_each_export_round_trips_tags_and_boxes(instances):
    rows = [[(x[0], y[0], x[1], y[1], label) for x, y, label in image] for image in instances]
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        results = build_results(root / 'photos', dict(zip(NAMES, rows)))
        write_exports(results, root / 'staging')
        (root / 'staging').rename(root / 'out')
        expected = {str(i.path): list_objects(i.bboxes, i.labels, CLASSES) for i in results.images}
        expected_tags = sorted(sorted({row[0] for row in image}) for image in expected.values())
        for name in ('detections.json', 'coco', 'voc', 'yolo'):
            path = root / 'out' / name
            assert sorted(image.tags for image in read_tags(path).images) == expected_tags
            dataset = TagDataset(str(root / 'out/detections.json'), boxes=str(path))
            assert list_trusted_objects(dataset) == expected


@pytest.fixture
def results(tmp_path):
    rows = {f'{i % 2}/{i // 2}.jpg': [(i, 2, WIDTH, 20 + i, i % 2)] for i in range(10)}
    return build_results(tmp_path / 'photos', {**rows, 'none/a.png': []}, ['cat', 'dog'])


def test_supervision_reads_each_tree_without_the_originals(results, tmp_path):
    dataset_class = pytest.importorskip('supervision').DetectionDataset
    write_exports(results, tmp_path)
    shutil.rmtree(results.root)
    expected = sorted(list_objects(i.bboxes, i.labels, results.classes) for i in results.images)
    coco_splits = [
        dataset_class.from_coco(
            f'{tmp_path}/coco/images/{split}', f'{tmp_path}/coco/annotations/instances_{split}.json'
        )
        for split in ('train', 'val')
    ]
    yolo = dataset_class.from_yolo(
        *(f'{tmp_path}/yolo/{n}' for n in ('images', 'labels', 'data.yaml'))
    )
    voc = dataset_class.from_pascal_voc(f'{tmp_path}/voc/JPEGImages', f'{tmp_path}/voc/Annotations')
    for splits in (coco_splits, [yolo], [voc]):
        objects = [list_objects(d.xyxy, d.class_id, s.classes) for s in splits for *_, d in s]
        assert sorted(objects) == expected


def test_the_trees_share_one_validation_split(results, tmp_path):
    write_exports(results, tmp_path)
    stems = [
        [
            {i.path.stem for i in read_tags(tmp_path / name, split).images}
            for split in ('train', 'val')
        ]
        for name in ('coco', 'voc', 'yolo')
    ]
    train_stems, val_stems = stems[0]
    assert stems[0] == stems[1] == stems[2] and not train_stems & val_stems
    assert (len(train_stems), sorted(stem[0] for stem in val_stems)) == (9, ['0', '1'])
    assert yaml.safe_load((tmp_path / 'yolo/data.yaml').read_text())['val'] == 'val.txt'
    assert (tmp_path / 'yolo/classes.txt').read_text() == 'cat\ndog\n'
    assert not any(
        path.is_symlink() or path.stat().st_nlink > 1 for path in tmp_path.rglob('*.jpg')
    )


def test_mmdet_reads_the_voc_tree(results, tmp_path):
    dataset = XMLDataset(
        data_root=str(write_voc(results, tmp_path)),
        ann_file='ImageSets/Main/train.txt',
        data_prefix=dict(sub_data_root=''),
        metainfo=dict(classes=results.classes),
        test_mode=True,
    )
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    assert len(infos) == 9 and all(Path(info['img_path']).is_file() for info in infos)
    for x1, *sides in (instance['bbox'] for info in infos for instance in info['instances']):
        assert sides == [2, WIDTH - 1, 19 + x1]  # mmdet's x2 and y2 index the last pixel.


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.heic'])
def test_exported_pixels_match_their_boxes_without_exif_support(name, tmp_path):
    if name.endswith('heic'):
        pytest.importorskip('pillow_heif').register_heif_opener()
    image, exif = Image.new('RGB', (WIDTH, HEIGHT)), Image.Exif()
    image.paste('white', (8, 16, 32, 24))
    exif[0x0112] = 6
    image.save(tmp_path / name, exif=exif.tobytes())
    bboxes = np.array([[24.0, 8, 32, 32]])
    assert read_image(tmp_path / name)[8:32, 24:32].min() > 200
    result = ImageResult(tmp_path / name, WIDTH, HEIGHT, bboxes, np.ones(1), np.zeros(1, int))
    write_exports(Results([result], [name], tmp_path, ['cat']), tmp_path / 'out')
    paths = [path for path in (tmp_path / 'out').rglob('a.*') if path.suffix in ('.jpg', '.png')]
    assert len(paths) == 3
    for path in paths:
        for flags in (cv2.IMREAD_COLOR, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION):
            ys, xs = (cv2.imread(str(path), flags)[..., 0] > 128).nonzero()
            assert [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] == bboxes[0].tolist()


def test_masks_are_exported_and_results_reload(tmp_path):
    results = build_results(tmp_path, {'a.jpg': [(0, 0, 40, 10, 0), (5.25, 20, 15.5, 30, 1)]})
    square = np.array([[0, 0], [10, 0], [10, 10], [0, 10]], np.float32)
    image = results.images[0]
    image.polygons = [[square, square + np.array([30, 0])], []]
    image.certainty, image.is_trusted, image.tag_scores = 0.25, True, np.array([1, 0.5, 0, 0])
    results.warnings = ['warning']
    write_exports(results, tmp_path)

    coco = COCO(str(tmp_path / 'coco/annotations/instances_train.json'))
    areas = [mask_utils.area(coco.annToRLE(annotation)) for annotation in coco.anns.values()]
    assert areas == [200, 110]  # Two squares, and a box that covers 11x10 pixel centers.
    assert {len(line.split()) for line in (tmp_path / 'yolo/labels/a.txt').open()} == {5}
    row = (tmp_path / 'yolo_seg/labels/a.txt').read_text().splitlines()[0].split()
    outline = np.array(row[1:], np.float32).reshape(-1, 2) * np.float32([WIDTH, HEIGHT])
    assert cv2.contourArea(outline) == pytest.approx(200, abs=0.01)

    loaded = read_results(tmp_path / 'detections.json')
    assert dataclasses.replace(loaded, images=[]) == dataclasses.replace(results, images=[])
    for name in ('bboxes', 'scores', 'labels', 'tag_scores', 'certainty', 'is_trusted'):
        assert np.allclose(getattr(loaded.images[0], name), getattr(image, name))
    np.testing.assert_equal(loaded.images[0].polygons, image.polygons)


def test_a_format_1_detections_file_reloads(tmp_path):
    document = dict(
        info=dict(image_root='/photos'),
        images=[dict(id=1, file_name='a.jpg', height=9, width=8)],
        categories=[dict(id=1, name='cat')],
        annotations=[dict(id=1, image_id=1, category_id=1, bbox=[1, 2, 3, 4], score=0.5)],
    )
    (tmp_path / 'detections.json').write_text(json.dumps(document))
    [image] = read_results(tmp_path / 'detections.json').images
    assert (image.path, image.polygons, image.is_trusted) == (Path('/photos/a.jpg'), None, False)
    assert (image.bboxes.tolist(), image.scores.tolist()) == ([[1, 2, 4, 6]], [0.5])


@given(
    st.lists(
        st.sampled_from(['a.jpg', 'a.png', 'A.bmp', 'a_2.jpg', 'b/a.jpg', 'b_a.jpg']), unique=True
    )
)
def test_flat_stems_are_distinct(names):
    stems = get_flat_stems(names)
    assert len({stem.lower() for stem in stems}) == len(names) and '/' not in ''.join(stems)


@given(st.lists(st.tuples(st.sampled_from('abcdef'), st.sets(st.integers(0, 3))), min_size=1))
def test_copies_of_an_image_are_in_one_split(images):
    digests, labels = zip(*images)
    splits = assign_splits(digests, labels)
    assert len(set(zip(digests, splits))) == len(set(digests))
    assert set(splits) == ({'train', 'val'} if len(set(digests)) > 1 else {'train'})
