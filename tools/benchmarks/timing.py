"""Timing functions and the result record of the benchmarks."""

import functools
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from mmengine.registry import init_default_scope

from wsod_plugin.datasets import TagDataset
from wsod_plugin.utils.allocator import set_malloc_thresholds
from wsod_plugin.utils.hardware import resolve_device

ROOT = Path(__file__).resolve().parents[2]
DEVICE = torch.device(resolve_device())
_SAMPLING_INTERVAL = 0.02


@dataclass
class BenchmarkResult:
    name: str
    our_seconds: float
    baseline_name: str
    baseline_seconds: float
    note: str = ''

    def __str__(self) -> str:
        ratio = self.our_seconds / self.baseline_seconds
        shown = f'1/{1 / ratio:.1f}' if ratio < 0.67 else f'{ratio:.2f}'
        cells = (
            self.name,
            f'{self.our_seconds:.3g} s',
            self.baseline_name,
            f'{self.baseline_seconds:.3g} s',
            shown,
        )
        return f'| {" | ".join(cells)} | {self.note} |'


@dataclass
class BenchmarkContext:
    voc: Path
    temp_directory: Path
    image_ratio: float

    def __post_init__(self) -> None:
        init_default_scope('mmdet')
        set_malloc_thresholds()

    def scale_count(self, images: int) -> int:
        return max(1, round(images * self.image_ratio))

    def create_output_path(self) -> Path:
        return self.temp_directory / uuid.uuid4().hex

    @functools.cached_property
    def dataset(self) -> TagDataset:
        return TagDataset(str(self.voc), 'val', test_mode=True)

    @functools.cached_property
    def photos(self) -> Sequence[dict[str, Any]]:
        """VOC's validation images, from the last: settings were chosen on others."""
        return self.dataset.items()[::-1]


def measure_seconds(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments)
        if DEVICE.type == 'cuda':
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


class ProcessUsage(NamedTuple):
    """Wall time, and peak resident memory with and without mapped files such as libraries."""

    seconds: float
    resident_bytes: int
    anonymous_bytes: int


def run_python(*arguments: object) -> ProcessUsage:
    """Run a new interpreter, and sample its memory every ``_SAMPLING_INTERVAL`` seconds (Linux)."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    environment = {**os.environ, 'PYTHONPATH': str(ROOT)}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    resident_bytes = anonymous_bytes = 0
    while process.poll() is None:
        memory = process.memory_info()
        resident_bytes = max(resident_bytes, memory.rss)
        anonymous_bytes = max(anonymous_bytes, memory.rss - memory.shared)
        time.sleep(_SAMPLING_INTERVAL)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ProcessUsage(time.perf_counter() - start, resident_bytes, anonymous_bytes)
