import tracemalloc
from types import SimpleNamespace

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch.testing import assert_close

from wsod_plugin.models.task_modules.pseudo_labelers.instance_memo import InstanceMemo


def make_bag(img_path='a.jpg', flip=False, tags=(1,)):
    sample = DetDataSample(metainfo={'img_path': img_path, 'flip': flip})
    return SimpleNamespace(sample=sample, tags=list(tags))


def make_instances():
    masks = torch.zeros(2, 27, 36, dtype=torch.bool)
    masks[0, 3:20, 5:9] = masks[1, 10:, 20:] = True
    return InstanceData(
        bboxes=torch.rand(2, 4), labels=torch.tensor([1, 1]), scores=torch.rand(2), masks=masks
    )


def test_an_entry_is_a_copy_for_one_view_and_version():
    memo, instances = InstanceMemo(), make_instances()
    memo.store(make_bag(), instances, version=b'1')
    memo.load(make_bag(), b'1').scores.zero_()
    assert_close(memo.load(make_bag(), b'1').to_dict(), instances.to_dict(), rtol=0, atol=0)
    assert memo.load(make_bag(), b'2') is None
    for bag in (make_bag('b.jpg'), make_bag(flip=True), make_bag(tags=[1, 2])):
        assert memo.load(bag, b'1') is None


def test_an_entry_is_smaller_than_its_masks():
    memo, instances = InstanceMemo(), make_instances()
    bags = [make_bag(f'{index}.jpg') for index in range(300)]
    tracemalloc.start()
    try:
        for bag in bags:
            memo.store(bag, instances)
        num_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert num_bytes / len(bags) < instances.masks.nbytes / 2
