"""What mmengine's runner, loading, post-processing and the metrics add to a model's arithmetic."""

import time
from collections.abc import Iterator

import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.hooks import Hook
from mmengine.runner import Runner
from timing import BenchmarkContext, BenchmarkResult, measure_seconds

from wsod_plugin.apis.loading import read_config
from wsod_plugin.engine import WSODRunner
from wsod_plugin.engine.hooks.fill_cache_hook import fill_cache

# How many images each method is timed on.
METHODS = {
    'map_refine_dinov2s_voc': 100,
    'wsddn_dinov2s_voc': 100,
    'mist_dinov2s_voc': 100,
    'sfcm_vgg16_voc_frozen': 100,
    'fewer_is_more_vgg16_voc_frozen': 100,
}


class _TimerHook(Hook):
    """Times the last epoch, and its training steps alone."""

    def before_train_epoch(self, runner: Runner) -> None:
        self.began, self.steps = time.perf_counter(), 0.0

    def before_train_iter(self, runner: Runner, **_batch: object) -> None:
        self.steps -= time.perf_counter()

    def after_train_iter(self, runner: Runner, **_batch: object) -> None:
        self.steps += time.perf_counter()
        self.epoch = time.perf_counter() - self.began


def build_runner_config(context: BenchmarkContext, name: str, images: int) -> Config:
    """One of our configs on the first images of `val`, without validation or logs."""
    config = read_config(name)
    data = {'data_root': str(context.voc), 'ann_file': config.val_dataloader.dataset.ann_file}
    for loader in (config.train_dataloader, config.test_dataloader):
        loader.dataset.update(data, indices=images)
    config.train_dataloader.sampler = {'type': 'DefaultSampler'}
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    config.work_dir, config.log_level = str(context.temp_directory / name), 'ERROR'
    config.default_hooks.checkpoint.interval = -1
    config.default_hooks.calibration = None
    return config


def _benchmark_test_pass(name: str, runner: Runner) -> BenchmarkResult:
    dataset, model = runner.test_dataloader.dataset, runner.model.eval()
    from_pixels = list(dataset.pipeline.transforms)
    fill_cache(dataset, model)
    dataset.pipeline.transforms = from_pixels  # Proposals are cached; features must not be.
    batches = [model.data_preprocessor(pseudo_collate([item])) for item in _load_items(dataset)]

    @torch.no_grad()
    def network() -> None:
        for batch in batches:
            model.predict_candidates(*model.build_bags(*batch.values()))

    runner.hooks[:] = [hook for hook in runner.hooks if type(hook).__name__ != 'FillCacheHook']
    return BenchmarkResult(
        f'Test pass, `{name}`',
        measure_seconds(runner.test),
        'its network',
        measure_seconds(network),
    )


def _load_items(dataset: object) -> list[object]:
    return [dataset[index] for index in range(len(dataset))]


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    for name, images in METHODS.items():
        runner = WSODRunner.from_cfg(
            build_runner_config(context, name, context.scale_count(images))
        )
        runner.register_hook(timer := _TimerHook())
        runner.train()
        note = f'{timer.steps / timer.epoch:.0%} of the epoch'
        yield BenchmarkResult(
            f'Cached epoch, `{name}`', timer.epoch, 'its steps alone', timer.steps, note
        )
        yield _benchmark_test_pass(name, runner)
