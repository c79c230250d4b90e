"""Filling the caches ahead of the steps that read them, on all cores and all ranks."""

from collections.abc import Callable
from typing import Any

from mmcv.transforms import Compose
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...datasets.transforms import GenerateProposals, NcutSubImages
from ...utils.allocator import set_malloc_thresholds
from ...utils.parallel import limit_intra_op_threads, thread_map
from ..cached_features import CachedFeatures, optimize_pipeline
from ..device_features import DeviceFeatureStore
from ..unwrap import iterate_leaf_datasets, unwrap_model

_NUM_SIZE_SAMPLES = 4  # Images whose features give the estimate of the disk space needed.
_IMAGES_PER_BARRIER = 2_000  # Per rank, so that no rank waits long enough to time out.


@HOOKS.register_module()
class FillCacheHook(Hook):
    """Computes the missing proposals, cuts, frozen features and pseudo labels, split among ranks.

    Cached features then replace the images in the data set's pipeline.
    """

    def __init__(self) -> None:
        self._prepared_ids: set[int] = set()
        self._label_source: str | None = None

    def before_run(self, runner: Runner) -> None:
        set_malloc_thresholds()

    def before_train(self, runner: Runner) -> None:
        self._prepare(runner, runner.train_dataloader)
        keep_features_on_device(runner.train_dataloader)

    def before_val(self, runner: Runner) -> None:
        self._prepare(runner, runner.val_dataloader)

    def before_test(self, runner: Runner) -> None:
        self._prepare(runner, runner.test_dataloader)

    def _prepare(self, runner: Runner, dataloader: Any) -> None:
        for dataset in iterate_leaf_datasets(dataloader.dataset):
            if id(dataset) not in self._prepared_ids:
                self._prepared_ids.add(id(dataset))
                fill_cache(dataset, unwrap_model(runner))

    def before_train_epoch(self, runner: Runner) -> None:
        detector = unwrap_model(runner)
        is_needed = getattr(detector, 'pseudo_labeler', None) and detector.has_fixed_heatmaps
        source = ('teacher' if detector.teacher else 'heatmaps') if is_needed else None
        if source and source != self._label_source:
            dataloader = runner.train_dataloader
            holdout_inds = getattr(dataloader.sampler, 'holdout_inds', [])
            for dataset in iterate_leaf_datasets(dataloader.dataset):
                # The sampler's indices refer to a wrapper, if there is one.
                skipped_inds = set(holdout_inds if dataset is dataloader.dataset else ())
                _fill_pseudo_labels(dataset, detector, skipped_inds)
        self._label_source = source


def fill_cache(dataset: Any, detector: Any) -> None:
    """Optimize the data set's pipeline, and store what it will read from the cache."""
    proposal_pipeline = Compose(
        [
            transform.group_proposals if isinstance(transform, NcutSubImages) else transform
            for transform in dataset.pipeline.transforms
            if isinstance(transform, GenerateProposals | NcutSubImages)
        ]
    )
    transforms = optimize_pipeline(dataset.pipeline.transforms, detector)
    dataset.pipeline.transforms = transforms
    if proposal_pipeline.transforms:
        _distribute(lambda i: proposal_pipeline(dataset.get_data_info(i)), dataset, 'Proposals')
    for index, features in enumerate(transforms):
        if isinstance(features, CachedFeatures):
            _fill_features(dataset, Compose(transforms[:index]), features)


def keep_features_on_device(dataloader: Any) -> None:
    """Let a loader's cached features stay on the GPU, unless it uses workers or pins memory."""
    if dataloader.num_workers or dataloader.pin_memory:
        return
    for dataset in iterate_leaf_datasets(dataloader.dataset):
        for transform in dataset.pipeline.transforms:
            if isinstance(transform, CachedFeatures) and transform.preprocessor.mean.is_cuda:
                transform.device_store = DeviceFeatureStore(transform.preprocessor.mean.device)


def _fill_features(dataset: Any, preceding: Compose, features: CachedFeatures) -> None:
    def is_cached(index: int) -> bool:
        results = preceding(dataset.get_data_info(index))
        return all(features.get_key(results, flip) in features.cache for flip in features.flips)

    def extract_features(index: int) -> int:
        results = preceding(dataset.get_data_info(index))
        return sum(features.fetch_entry(results, f)['features'].nbytes for f in features.flips)

    are_cached = thread_map(is_cached, range(len(dataset)), 'Reading images')
    missing_inds = [index for index, cached in enumerate(are_cached) if not cached]
    if sample_inds := missing_inds[:: len(missing_inds) // _NUM_SIZE_SAMPLES + 1]:
        with limit_intra_op_threads():
            mean_size = sum(thread_map(extract_features, sample_inds, 'Sizing')) // len(sample_inds)
        features.cache.require_space(mean_size * (len(missing_inds) - len(sample_inds)))
    _distribute(lambda index: are_cached[index] or extract_features(index), dataset, 'Features')


def _fill_pseudo_labels(dataset: Any, detector: Any, skipped_inds: set[int]) -> None:
    def label_image(index: int) -> None:
        if index not in skipped_inds:
            detector.add_pseudo_instances(detector.build_single_bag(dataset[index]))

    if any(isinstance(transform, CachedFeatures) for transform in dataset.pipeline.transforms):
        infos = map(dataset.get_data_info, range(len(dataset)))
        detector.pseudo_labeler.require_space(
            [info['img_path'] for info in infos if info['tags']],
            detector.data_preprocessor.mean.device,
        )
        _distribute(label_image, dataset, 'Pseudo labels')


def _distribute(function: Callable[[int], object], dataset: Any, title: str) -> None:
    """Call ``function`` on each index of ``dataset`` once over all ranks, one image per core."""

    def call(index: int) -> None:
        function(index)  # The results are discarded, so that memory does not grow.

    rank, world_size = dist.get_dist_info()
    chunk_size = _IMAGES_PER_BARRIER * world_size if world_size > 1 else len(dataset)
    for start in range(0, len(dataset), chunk_size):
        stop = min(start + chunk_size, len(dataset))
        with limit_intra_op_threads():
            thread_map(call, range(start + rank, stop, world_size), title)
        dist.barrier()
