"""WSDDN on VGG16, at 480×640 with 2,000 boxes, beside the same network in plain PyTorch."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from mmdet.registry import MODELS
from mmengine.optim import build_optim_wrapper
from timing import DEVICE, BenchmarkContext, BenchmarkResult, measure_seconds
from torch import Tensor, nn

from wsod_plugin.apis.loading import read_config
from wsod_plugin.datasets.transforms import PackTagInputs
from wsod_plugin.proposals import selective_search
from wsod_plugin.utils.hardware import uses_bfloat16
from wsod_plugin.utils.images import read_image


class PlainWSDDN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        vgg = torchvision.models.vgg16()
        self.trunk = nn.Sequential(*vgg.features[:23], *vgg.features[24:30])
        for layer in self.trunk[23::2]:
            layer.dilation = layer.padding = (2, 2)
        self.trunk[:10].requires_grad_(False)
        self.layers = nn.Sequential(*vgg.classifier[:-1], nn.Linear(4096, 40))

    def forward(self, image: Tensor, boxes: Tensor) -> Tensor:
        pooled = torchvision.ops.roi_pool(self.trunk(image), [boxes], 7, 1 / 8)
        cls_logits, det_logits = self.layers(pooled.flatten(1)).chunk(2, dim=1)
        return cls_logits.softmax(1) * det_logits.softmax(0)


def _time_plain_model(image: np.ndarray, proposals: np.ndarray) -> tuple[float, float]:
    model = PlainWSDDN().to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=5e-4)
    pixels = (torch.from_numpy(image).permute(2, 0, 1)[None].contiguous() / 255).to(DEVICE)
    boxes, tags = torch.from_numpy(proposals).to(DEVICE), torch.eye(20, device=DEVICE)[0]

    def step() -> None:
        F.binary_cross_entropy(model(pixels, boxes).sum(0).clamp(1e-6, 1 - 1e-6), tags).backward()
        optimizer.step()
        optimizer.zero_grad()

    @torch.no_grad()
    def infer() -> None:
        for scores in model.eval()(pixels, boxes).T:
            torchvision.ops.nms(boxes, scores, 0.4)

    return measure_seconds(step, repeats=2), measure_seconds(infer, repeats=2)


def _time_our_model(
    image: np.ndarray, proposals: np.ndarray, precision: str
) -> tuple[float, float]:
    config = read_config('wsddn_vgg16_voc')
    model = MODELS.build({**config.model, 'precision': precision}).to(DEVICE)
    optimizer = build_optim_wrapper(model, config.optim_wrapper)
    shapes = {'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]}
    packed = PackTagInputs()({'img': image, 'proposals': proposals, 'tags': [0], **shapes})
    batch = {key: [value] for key, value in packed.items()}
    training = measure_seconds(model.train_step, batch, optimizer, repeats=2)
    with torch.no_grad():
        return training, measure_seconds(model.eval().test_step, batch, repeats=2)


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    image = cv2.resize(read_image(context.photos[0]['img_path']), (640, 480))
    proposals = np.resize(selective_search(image), (2000, 4))
    plain = _time_plain_model(image, proposals)
    for precision in ('bfloat16', 'float32') if uses_bfloat16('auto', DEVICE) else ('float32',):
        our_seconds = _time_our_model(image, proposals, precision)
        for name, value, other in zip(
            ('training step', 'inference'), our_seconds, plain, strict=True
        ):
            yield BenchmarkResult(
                f'WSDDN {name}, {precision}', value, 'plain PyTorch, float32', other
            )
