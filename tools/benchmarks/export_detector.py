#!/usr/bin/env python
"""Train torchvision's Faster R-CNN on the COCO export of `wsod label`, and score it on other data.

The detector is sized for a CPU: an ImageNet ResNet-18 at stride 16, on images of 224 pixels.
"""

import argparse
import sys
from pathlib import Path

import timm
import torch
from torchvision import datasets
from torchvision.io import ImageReadMode, read_image
from torchvision.models.detection import FasterRCNN, faster_rcnn, rpn
from torchvision.transforms import v2

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from wsod_plugin.datasets import TagDataset
from wsod_plugin.evaluation.scoring import score_bboxes
from wsod_plugin.structures.results import ImageResult
from wsod_plugin.utils.hardware import resolve_device

BATCH_SIZE, HIDDEN_CHANNELS, NUM_RESNET_CHANNELS = 2, 256, 256


def build_detector(num_classes: int) -> FasterRCNN:
    resnet = timm.create_model('resnet18.a1_in1k', pretrained=True)
    frozen_layers = (resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1)
    backbone = torch.nn.Sequential(*frozen_layers, resnet.layer2).requires_grad_(False)
    backbone.append(resnet.layer3)
    backbone.out_channels = NUM_RESNET_CHANNELS
    return FasterRCNN(
        backbone,
        min_size=224,
        max_size=320,
        rpn_anchor_generator=rpn.AnchorGenerator(((32, 64, 128, 200),), ((0.5, 1, 2),)),
        rpn_post_nms_top_n_train=100,
        rpn_post_nms_top_n_test=50,
        box_head=faster_rcnn.TwoMLPHead(NUM_RESNET_CHANNELS * 7 * 7, HIDDEN_CHANNELS),
        box_predictor=faster_rcnn.FastRCNNPredictor(HIDDEN_CHANNELS, num_classes + 1),
        box_batch_size_per_image=32,
    )


def train_detector(dataset: datasets.CocoDetection, num_steps: int, device: str) -> FasterRCNN:
    detector = build_detector(len(dataset.coco.cats)).to(device).train()
    detector.backbone.eval()  # The batches are too small for batch statistics.
    optimizer = torch.optim.AdamW(detector.parameters(), 2e-4)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-4, num_steps, pct_start=0.1)
    dataset = datasets.wrap_dataset_for_transforms_v2(dataset, ['boxes', 'labels'])
    for inds in torch.randint(len(dataset), (num_steps, BATCH_SIZE)).tolist():
        images, targets = zip(*(dataset[index] for index in inds), strict=True)
        targets = [{key: value.to(device) for key, value in t.items()} for t in targets]
        optimizer.zero_grad()
        sum(detector([image.to(device) for image in images], targets).values()).backward()
        optimizer.step()
        scheduler.step()
    return detector.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='the output directory of `wsod label`')
    parser.add_argument('data', help='other images, with true boxes')
    parser.add_argument('--num-steps', type=int, default=500)
    arguments, device = parser.parse_args(), resolve_device()
    torch.manual_seed(0)
    augmentations = [v2.RandomZoomOut(side_range=(1, 1.5)), v2.RandomHorizontalFlip()]
    dataset = datasets.CocoDetection(
        arguments.directory / 'coco/images/train',
        arguments.directory / 'coco/annotations/instances_train.json',
        transforms=v2.Compose([v2.ToImage(), *augmentations, v2.ToDtype(torch.float32, True)]),
    )
    detector = train_detector(dataset, arguments.num_steps, device)
    classes = tuple(category['name'] for category in dataset.coco.cats.values())
    items = TagDataset(arguments.data, metainfo={'classes': classes}, test_mode=True).items()
    results = []
    for item in items:
        image = read_image(item['img_path'], ImageReadMode.RGB, apply_exif_orientation=True)
        with torch.no_grad():
            [output] = detector([image.to(device) / 255])
        bboxes, scores, ids = (output[key].cpu().numpy() for key in ('boxes', 'scores', 'labels'))
        results.append(ImageResult(None, item['height'], item['width'], bboxes, scores, ids - 1))
    means = score_bboxes(results, items).means
    print(f'{len(dataset)} training images, {len(items)} test images:')
    print(', '.join(f'{name} {100 * means[name]:.1f}' for name in ('mAP', 'AP75', 'CorLoc')))


if __name__ == '__main__':
    main()
