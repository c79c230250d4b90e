"""Selective search and EdgeBoxes: speed on one thread, recall, cores and large photos."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from timing import BenchmarkContext, BenchmarkResult, measure_seconds

from wsod_plugin.ops.bboxes import bbox_iou
from wsod_plugin.proposals import edge_boxes, opencv_selective_search, selective_search
from wsod_plugin.proposals.cached import CachedProposals
from wsod_plugin.proposals.edges import compute_gradient_edges
from wsod_plugin.proposals.working_size import convert_xywh_to_xyxy
from wsod_plugin.utils.images import read_image
from wsod_plugin.utils.parallel import get_num_usable_cores, thread_map

Method = Callable[[np.ndarray], np.ndarray]


def plain_edge_boxes(image: np.ndarray) -> np.ndarray:
    """OpenCV's EdgeBoxes with its own settings, on the full-size image's gradients."""
    search = cv2.ximgproc.createEdgeBoxes(maxBoxes=2000)
    return convert_xywh_to_xyxy(search.getBoundingBoxes(*compute_gradient_edges(image))[0]) - 1


def _measure(method: Method, images: list[np.ndarray], items: list[Any]) -> tuple[float, str]:
    method(images[0])
    start = time.perf_counter()
    proposals = [torch.from_numpy(method(image)).float() for image in images]
    elapsed = (time.perf_counter() - start) / len(images)
    best = torch.cat(
        [
            bbox_iou(
                torch.tensor([i['bbox'] for i in item['instances'] if not i['ignore_flag']]), boxes
            ).amax(1)
            for item, boxes in zip(items, proposals, strict=True)
        ]
    )
    return elapsed, ' and '.join(f'{(best >= level).float().mean():.1%}' for level in (0.5, 0.7))


def _make_large_photo(images: list[np.ndarray]) -> np.ndarray:
    """An enlarged photo with a sensor's grain, without which it would decode unusually fast."""
    large = cv2.resize(images[0], (4000, 3000), interpolation=cv2.INTER_CUBIC)
    grain = np.random.default_rng(0).integers(0, 12, (3000, 4000, 1), np.uint8)
    return cv2.add(large, grain.repeat(3, 2))


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    cv2.setNumThreads(1)
    items = context.photos[: context.scale_count(200)]
    images = [read_image(item['img_path']) for item in items]
    large = context.temp_directory / 'large.jpg'
    cv2.imwrite(str(large), _make_large_photo(images))
    for method, baseline_name, baseline, count in (
        (selective_search, "OpenCV's fast mode", opencv_selective_search, context.scale_count(200)),
        (edge_boxes, "OpenCV's settings, full size", plain_edge_boxes, context.scale_count(50)),
    ):
        (our_seconds, recall), (baseline_seconds, baseline_recall) = (
            _measure(one, images[:count], items[:count]) for one in (method, baseline)
        )
        name = f'`{method.__name__}`'
        note = f'recall at IoU 0.5 and 0.7 on {count} images: {recall}, against {baseline_recall}'
        yield BenchmarkResult(
            f'{name}, one thread', our_seconds, baseline_name, baseline_seconds, note
        )
        together = measure_seconds(thread_map, method, images[:count], 'Proposals') / count
        yield BenchmarkResult(
            f'{name}, {get_num_usable_cores()} cores', together, 'one thread', our_seconds
        )
        whole = measure_seconds(CachedProposals(method.__name__, 2000).for_file, large)
        decoding = measure_seconds(cv2.imread, str(large), repeats=3)
        yield BenchmarkResult(f'{name}, 12 megapixels', whole, 'decoding', decoding)
