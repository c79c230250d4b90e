"""Single operations: VGG16's convolutions, the adaptive FC, the normalized cut and SAM."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.cluster import SpectralClustering
from timing import DEVICE, BenchmarkContext, BenchmarkResult, measure_seconds
from torchvision.models import vgg
from torchvision.ops import box_iou, roi_pool

from wsod_plugin.models.backbones.classic import VGG16Trunk
from wsod_plugin.models.backbones.frozen import FrozenBackbone
from wsod_plugin.models.roi_heads import AdaptiveFC
from wsod_plugin.models.task_modules.sam_decoder import decode_masks
from wsod_plugin.models.task_modules.sam_encoder import encode_images
from wsod_plugin.models.task_modules.segmenter import SAM2Segmenter
from wsod_plugin.ops.ncut import normalized_cuts
from wsod_plugin.proposals import edge_boxes
from wsod_plugin.utils.hardware import uses_int8
from wsod_plugin.utils.images import read_image
from wsod_plugin.utils.parallel import limit_intra_op_threads

CUTS = (5, 10)


def _benchmark_vgg16() -> Iterator[BenchmarkResult]:
    trunk = VGG16Trunk(pretrained=False, frozen_blocks=4)
    trunk.init_weights()
    prefix, conv5 = trunk.to(DEVICE, memory_format=torch.channels_last).split_frozen_prefix()
    reference = vgg.make_layers(vgg.cfgs['D'])[:-1].to(DEVICE, memory_format=torch.channels_last)
    reference.load_state_dict(trunk.features.state_dict())
    images, feats = (
        torch.rand(shape, device=DEVICE).contiguous(memory_format=torch.channels_last)
        for shape in ((1, 3, 240, 320), (40, 512, 10, 10))
    )

    def run_backward(network: torch.nn.Module) -> None:
        network(feats).sum().backward()

    with limit_intra_op_threads():
        with torch.no_grad():
            networks = FrozenBackbone(prefix, bfloat16=False), reference[: len(prefix)]
            ours, theirs = (measure_seconds(n, images, repeats=5) for n in networks)
        yield BenchmarkResult("VGG16's conv1–4, 240×320, one thread", ours, '`nn.Conv2d`', theirs)
        networks = conv5, reference[len(prefix) :]
        ours, theirs = (measure_seconds(run_backward, n, repeats=3) for n in networks)
        yield BenchmarkResult(
            'Its conv5 on 40 crops, forward and backward', ours, 'the same', theirs
        )


def _benchmark_adaptive_fc(boxes: np.ndarray) -> BenchmarkResult:
    cells = torch.from_numpy(boxes).to(DEVICE) / 16
    features = torch.rand(512, 30, 40, device=DEVICE, requires_grad=True)
    adaptive, fc6 = AdaptiveFC(512, 4096).to(DEVICE), torch.nn.Linear(512 * 49, 4096).to(DEVICE)

    def run_roi_pool() -> None:
        fc6(roi_pool(features[None], [cells], 7).flatten(1)).square().mean().backward()

    our_seconds = measure_seconds(
        lambda: adaptive(features, cells).square().mean().backward(), repeats=5
    )
    name = f'Adaptive FC, {len(boxes):,} boxes, forward and backward'
    return BenchmarkResult(
        name,
        our_seconds,
        'RoIPool and fc6',
        measure_seconds(run_roi_pool, repeats=2),
        'both in float32',
    )


def _compute_ious(boxes: np.ndarray) -> np.ndarray:
    return box_iou(torch.from_numpy(boxes), torch.from_numpy(boxes)).fill_diagonal_(0).numpy()


def _cluster_spectrally(boxes: np.ndarray) -> list[np.ndarray]:
    weights = _compute_ious(boxes)
    return [
        SpectralClustering(m, affinity='precomputed', random_state=0).fit_predict(weights)
        for m in CUTS
    ]


def _compute_cut_value(weights: np.ndarray, groups: np.ndarray) -> float:
    inside = (groups == group for group in np.unique(groups))
    return sum(
        weights[value][:, ~value].sum() / max(weights[value].sum(), 1e-9) for value in inside
    )


def _benchmark_cuts(proposals: list[np.ndarray]) -> BenchmarkResult:
    normalized_cuts(proposals[0], CUTS)
    our_seconds, baseline_seconds = [], []
    our_time = measure_seconds(
        lambda: our_seconds.extend(normalized_cuts(boxes, CUTS) for boxes in proposals)
    )
    their_time = measure_seconds(
        lambda: baseline_seconds.extend(map(_cluster_spectrally, proposals))
    )
    ratios = [
        _compute_cut_value(weights, one) / _compute_cut_value(weights, other)
        for weights, *both in zip(
            map(_compute_ious, proposals), our_seconds, baseline_seconds, strict=True
        )
        for one, other in zip(*both, strict=True)
    ]
    note = f'cut value {np.mean(ratios):.3f} of its, and at worst {max(ratios):.3f}'
    times = our_time / len(proposals), their_time / len(proposals)
    return BenchmarkResult(
        'Normalized cut, m = 5 and 10', times[0], '`SpectralClustering`', times[1], note
    )


def _benchmark_mask_decoder(image_path: str) -> BenchmarkResult:
    segmenter, points = SAM2Segmenter(), 512 * torch.rand(8, 2, device=DEVICE)
    network, embeddings = segmenter.get_network(DEVICE), segmenter.embed_image(image_path, DEVICE)
    our_seconds = measure_seconds(decode_masks, network, embeddings, points, repeats=10)
    baseline_seconds = measure_seconds(
        lambda: network(image_embeddings=embeddings, input_points=points[None, :, None]), repeats=10
    )
    name = f"SAM's decoder, {len(points)} points"
    return BenchmarkResult(name, our_seconds, '`Sam2Model`', baseline_seconds, 'equal masks')


def _benchmark_image_encoder() -> BenchmarkResult:
    pixels = torch.randn(1, 3, 512, 512, device=DEVICE)
    network = SAM2Segmenter().get_network(DEVICE)
    baseline = SAM2Segmenter(precision='float32').get_network(DEVICE)
    our_seconds = measure_seconds(encode_images, network, pixels, repeats=5)
    baseline_seconds = measure_seconds(baseline.get_image_embeddings, pixels, repeats=5)
    note = 'int8' if uses_int8('auto', DEVICE) else 'float32'
    return BenchmarkResult("SAM's encoder", our_seconds, '`Sam2Model`', baseline_seconds, note)


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    photos = context.photos[: context.scale_count(20)]
    proposals = [edge_boxes(read_image(item['img_path'])) for item in photos]
    yield from _benchmark_vgg16()
    yield _benchmark_adaptive_fc(np.resize(proposals[0], (2000, 4)))
    yield _benchmark_cuts(proposals)
    yield _benchmark_image_encoder()
    yield _benchmark_mask_decoder(photos[0]['img_path'])
