import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.datasets import VOCDataset
from PIL import Image
from scenes import CLASSES

import wsod_plugin
from wsod_plugin import apis
from wsod_plugin.datasets import CocoTagDataset, TagDataset, VOCTagDataset
from wsod_plugin.datasets.tag_statistics import find_cooccurring_labels
from wsod_plugin.errors import InputError
from wsod_plugin.evaluation.server_files import VOCResultFiles
from wsod_plugin.utils.images import read_image


def format_object(name, corners=(), extra=''):
    sides = zip(('xmin', 'ymin', 'xmax', 'ymax'), corners)
    bndbox = ''.join(f'<{side}>{value}</{side}>' for side, value in sides)
    return f'<object><name>{name}</name>{extra}<bndbox>{bndbox}</bndbox></object>'


def list_boxes(item, key='instances'):
    return [(instance['bbox'], instance['bbox_label']) for instance in item[key]]


def format_coco(boxes_by_name, **image_fields):
    """Each box is a class name and x, y, width, height."""
    names = sorted({name for boxes in boxes_by_name.values() for name, _ in boxes})
    document = dict(
        images=[dict(id=name, file_name=name, **image_fields) for name in boxes_by_name],
        categories=[dict(id=name, name=name) for name in names],
        annotations=[
            dict(image_id=id, category_id=name, bbox=bbox)
            for id, boxes in boxes_by_name.items()
            for name, bbox in boxes
        ],
    )
    return json.dumps(document)


def test_voc_agrees_with_mmdet_and_trains_without_boxes(voc):
    options = dict(
        data_root=str(voc),
        ann_file='VOC2007/ImageSets/Main/val.txt',
        data_prefix=dict(sub_data_root='VOC2007/'),
        metainfo=dict(classes=CLASSES),
    )
    reference = VOCDataset(**options, test_mode=True)
    test_items, train_items = (VOCTagDataset(**options, test_mode=m).items() for m in (True, False))
    assert len(test_items) == len(reference) > 0
    for index, item in enumerate(train_items):
        assert list_boxes(test_items[index]) == list_boxes(reference.get_data_info(index))
        assert item['tags'] == sorted(set(reference.get_cat_ids(index)))
        assert not {'instances', 'trusted_instances'} & item.keys()


def test_several_splits_are_concatenated(voc):
    def count_images(*splits):
        names = [f'VOC2007/ImageSets/Main/{split}.txt' for split in splits]
        return len(VOCTagDataset(str(voc), names, metainfo=dict(classes=CLASSES)))

    assert count_images('train', 'val') == count_images('train') + count_images('val')


@pytest.mark.parametrize(
    ('split', 'message'),
    [('VOC2007/ImageSets/Main/test.txt', 'train, val'), ('VOC2012/a/b/val.txt', 'Unpack')],
)
def test_missing_data_names_the_remedy(split, message, voc):
    with pytest.raises(InputError, match=message):
        VOCTagDataset(str(voc), split)


@pytest.mark.parametrize('xml_directory', ['images', 'annotations'])
def test_difficult_objects_and_placeholder_boxes(xml_directory, write_files, tmp_path):
    difficult = '<difficult>1</difficult>'
    objects = [
        format_object(' cat', (1.5, 2, 11, 12.25), '<part><name>head</name></part>'),
        format_object('cat', (2, 2, 9, 9), difficult),
        format_object('dog'),
        format_object('eel', (0, 0, 1, 1)),
        format_object('fox', (2, 2, 9, 9), difficult),
    ]
    text = f'<annotation><filename>old.jpg</filename>{"".join(objects)}</annotation>'
    write_files('images/a.png', {f'{xml_directory}/a.xml': text})
    [item] = TagDataset(str(tmp_path), test_mode=True).items()
    assert (item['tags'], item['ignored_tags'], item['width']) == ([0, 1, 2], [3], 40)
    assert list_boxes(item) == [([0.5, 1, 10, 11.25], 0), ([1, 1, 8, 8], 0), ([1, 1, 8, 8], 3)]
    assert [instance['ignore_flag'] for instance in item['instances']] == [False, True, True]


def test_a_test_split_without_xml_files_gives_server_files(write_files, tmp_path):
    write_files('JPEGImages/2008_000001.jpg', {'ImageSets/Main/test.txt': '2008_000001\n'})
    dataset = VOCTagDataset(str(tmp_path), 'ImageSets/Main/test.txt', test_mode=True)
    [item] = dataset.items()
    instances = dict(
        bboxes=torch.tensor([[0.0, 4, 40, 30]]), scores=torch.ones(1), labels=torch.tensor([1])
    )
    metric = VOCResultFiles(str(tmp_path))
    metric.dataset_meta = dataset.metainfo
    metric.process(None, [dict(img_id=item['img_id'], pred_instances=instances)])
    metric.evaluate(1)
    path = tmp_path / 'results/VOC2012/Main/comp4_det_test_bicycle.txt'
    assert path.read_text() == '2008_000001 1 1.0 5.0 40.0 30.0\n'
    with pytest.raises(InputError, match='test_mode=True'):
        VOCTagDataset(str(tmp_path), 'ImageSets/Main/test.txt')


@pytest.mark.parametrize('orientation', [5, 6, 7, 8])
def test_boxes_on_the_stored_pixels_rotate_with_the_image(orientation, tmp_path):
    pixels, exif = np.zeros((20, 40, 3), np.uint8), Image.Exif()
    pixels[2:8, 5:15], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / 'a.png', exif=exif)
    text = format_coco({'a.png': [('cat', [5, 2, 10, 6])]}, width=40, height=20)
    (tmp_path / 'boxes.json').write_text(text)
    ys, xs = read_image(tmp_path / 'a.png')[..., 0].nonzero()
    [item] = TagDataset(str(tmp_path), test_mode=True).items()
    assert list_boxes(item) == [([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], 0)]


def test_coco_labels_follow_the_config(write_files, tmp_path):
    boxes = {'a.jpg': [('dog', [1, 2, 3.5, 4])], 'b.jpg': [('car', [0, 0, 1, 1])], 'c.jpg': []}
    write_files('val/a.jpg val/b.jpg val/c.jpg', {'val.json': format_coco(boxes)})
    options = dict(ann_file='val.json', data_prefix=dict(img='val'), test_mode=True)
    items = CocoTagDataset(str(tmp_path), **options).items()
    assert [item['tags'] for item in items] == [[16], [2], []]  # mmdet's labels for dog and car.
    assert [list_boxes(item) for item in items] == [[([1, 2, 4.5, 6], 16)], [], []]


def test_trusted_boxes_replace_the_tags_of_their_images(write_files, tmp_path):
    boxes = {'CAT\\1.jpg': [('Dog', [1, 2, 50, 4]), ('eel', [0, 0, 5, 5])], '2.jpg': []}
    write_files('p/cat/1.jpg p/cat/2.jpg p/dog/1.jpg', {'boxes.json': format_coco(boxes)})
    dataset = TagDataset(str(tmp_path / 'p'), boxes=str(tmp_path / 'boxes.json'))
    relabeled, emptied, unlisted = dataset.items()
    assert dataset.metainfo['classes'] == ('cat', 'dog', 'eel')
    assert list_boxes(relabeled, 'trusted_instances') == [([1, 2, 40, 6], 1), ([0, 0, 5, 5], 2)]
    assert (relabeled['tags'], emptied['tags'], emptied['trusted_instances']) == ([1, 2], [], [])
    assert unlisted['tags'] == [1] and 'trusted_instances' not in unlisted


@pytest.mark.parametrize(
    ('name', 'text', 'message'),
    [
        ('b.csv', 'file,tags\na.jpg,cat', 'tags but no boxes'),
        ('b.json', format_coco({'gone.jpg': []}), "no image 'gone.jpg'"),
        ('b.json', format_coco({'a.jpg': [('cat', [90, 0, 9, 9])]}), 'outside the 40x30 image'),
        ('b.json', format_coco({'a.jpg': [('cat', [0, 0, 9, 9])]}, width=80, height=60), '80x60'),
    ],
)
def test_unusable_trusted_boxes_are_refused(name, text, message, write_files, tmp_path):
    write_files('cat/a.jpg', {name: text})
    with pytest.raises(InputError, match=message):
        TagDataset(str(tmp_path / 'cat'), boxes=str(tmp_path / name))


def test_inspect_and_the_dataset_leave_out_the_same_broken_image(write_files, tmp_path):
    write_files('cat/1.jpg dog/2.jpg nothing/3.jpg', {'cat/4.jpg': 'text'})
    summary = apis.inspect(tmp_path)
    for _ in range(2):  # The second data set reads the cached headers.
        assert TagDataset(str(tmp_path), test_mode=True).summary == summary
    assert json.loads(summary.format_json()) == dict(
        format='directories',
        classes=['cat', 'dog'],
        images=[
            dict(path=str(tmp_path / name), tags=tags)
            for name, tags in {
                'cat/1.jpg': ['cat'],
                'dog/2.jpg': ['dog'],
                'nothing/3.jpg': [],
            }.items()
        ],
    )
    text = ' '.join(summary.format_text().split())
    assert 'cat 1 dog 1 (no tag) 1' in text and '4.jpg: cannot be read' in text


def test_inspect_imports_no_heavy_library(write_files, tmp_path):
    write_files('a.jpg', {'tags.csv': 'file,tags\na.jpg,cat'})
    code = (
        'import sys; sys.argv[0] = "wsod"; from wsod_plugin import apis; '
        'print(apis.inspect(sys.argv[1]).classes, '
        '{"torch", "mmengine", "cv2", "scipy", "openpyxl"} & set(sys.modules))'
    )
    root = Path(wsod_plugin.__file__).parents[1]
    output = subprocess.check_output([sys.executable, '-c', code, tmp_path], cwd=root, text=True)
    assert output == "['cat'] set()\n"


def test_cooccurrence_must_hold_in_both_directions():
    tags = [[0, 1, 2]] * 5 + [[0, 1]] * 14 + [[0]] + [[3]] * 20
    assert find_cooccurring_labels(tags) == [0, 1]


def test_trusted_boxes_separate_cooccurring_classes(write_files, tmp_path):
    boxes = format_coco({'a.jpg': [('cat', [0, 0, 9, 9]), ('dog', [9, 9, 9, 9])]})
    write_files('a.jpg', {'tags.csv': 'file,tags\na.jpg,cat;dog', 'boxes.json': boxes})
    for path, expected in ((None, [0, 1]), (str(tmp_path / 'boxes.json'), [])):
        dataset = TagDataset(str(tmp_path / 'tags.csv'), boxes=path)
        assert dataset.metainfo['cooccurring_labels'] == expected
