#!/usr/bin/env python
"""Score a model and its ONNX export on the same images of VOC `val`, counted from the last."""

import argparse
import sys
import tempfile
from pathlib import Path

import onnxruntime

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.datasets import TagDataset
from wsod_plugin.deploy import export_onnx
from wsod_plugin.evaluation.scoring import score_bboxes
from wsod_plugin.structures.results import ImageResult
from wsod_plugin.utils.images import read_image
from wsod_plugin.utils.parallel import image_map


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--run', default='voc')
    parser.add_argument('--voc', default='data/VOCdevkit')
    parser.add_argument('--image-count', type=int, help='(default: all)')
    arguments = parser.parse_args()
    inferencer = WSODInferencer(arguments.run, fast=False)
    metainfo = {'classes': tuple(inferencer.classes)}
    dataset = TagDataset(arguments.voc, 'val', metainfo=metainfo, test_mode=True)
    items = dataset.items()[::-1][: arguments.image_count]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each core takes an image.
    with tempfile.TemporaryDirectory() as directory:
        model_path = export_onnx(arguments.run, Path(directory, 'model.onnx'))
        session = onnxruntime.InferenceSession(model_path, options)

    def detect_with_onnx(path: str) -> ImageResult:
        image = read_image(path)[..., ::-1]
        return ImageResult(Path(path), *image.shape[:2], *session.run(None, {'image': image}))

    for name, detect_image in (('wsod detect', inferencer.detect), ('ONNX', detect_with_onnx)):
        results = image_map(detect_image, [item['img_path'] for item in items], name)
        means = score_bboxes(results, items).means
        print(name, *(f'{key} {100 * means[key]:.2f}' for key in ('mAP', 'AP75', 'CorLoc')))


if __name__ == '__main__':
    main()
