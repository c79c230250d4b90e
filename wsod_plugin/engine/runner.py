"""mmengine's runner, extended to CPUs. The workarounds are scoped to its own calls."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import mmengine.runner.runner
import torch
from mmdet.registry import OPTIM_WRAPPERS
from mmengine import Config
from mmengine.dist import master_only
from mmengine.hooks import logger_hook
from mmengine.optim import OptimWrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..utils.hardware import resolve_device

_DEFAULT_HOOKS = {'divergence': 'mmdet.DivergenceHook', 'calibration': 'mmdet.CalibrationHook'}


@OPTIM_WRAPPERS.register_module()
class CPUAmpOptimWrapper(OptimWrapper):
    """``--amp`` without a GPU, where mmengine refuses it: bfloat16, without loss scaling."""

    def __init__(self, loss_scale: Any = None, dtype: Any = None, **options: Any) -> None:
        super().__init__(**options)

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield


@RUNNERS.register_module()
class WSODRunner(Runner):
    """Adds distributed training and ``--amp`` on CPUs, and reads two more config keys.

    ``device`` names the device. ``test_on_train`` makes ``test`` report CorLoc on the training set.
    """

    @classmethod
    def from_cfg(cls, cfg: Config) -> Runner:
        cfg = copy.deepcopy(cfg)
        if cfg.get('test_on_train'):
            set_test_dataset_to_train(cfg)
        if cfg.model.get('type') == 'ProposalTTAModel':
            _adapt_default_tta_pipeline(cfg.test_dataloader.dataset.pipeline)
        # Defaults for configs that do not inherit ours.
        hooks = dict(cfg.get('default_hooks') or {})
        for name, hook_type in _DEFAULT_HOOKS.items():
            if hooks.setdefault(name, {'type': hook_type}) is None:
                del hooks[name]
        cfg.default_hooks = hooks
        return super().from_cfg(cfg)

    @property
    def device(self) -> str:
        return resolve_device(self.cfg.get('device'))

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.device != 'cpu':
            if not self.distributed:  # A launcher selects each rank's GPU.
                torch.cuda.set_device(self.device)
            return super().setup_env(env_cfg)
        # mmengine's launchers select a GPU even with gloo.
        dist_cfg = {**env_cfg.get('dist_cfg', {}), 'backend': 'gloo'}
        with _replace_attribute(torch.cuda, 'set_device', lambda _device: None):
            super().setup_env({**env_cfg, 'dist_cfg': dist_cfg})

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: Any) -> Any:
        if self.device == 'cpu' and self.distributed and model_wrapper_cfg is None:
            model_wrapper_cfg = {
                'device_ids': None,
                'broadcast_buffers': False,
                'find_unused_parameters': self.cfg.get('find_unused_parameters', False),
            }
        with _replace_attribute(mmengine.runner.runner, 'get_device', lambda: self.device):
            return super().wrap_model(model_wrapper_cfg, model)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        is_amp = isinstance(optim_wrapper, dict) and optim_wrapper.get('type') == 'AmpOptimWrapper'
        if is_amp and self.device == 'cpu':
            optim_wrapper = {**optim_wrapper, 'type': 'mmdet.CPUAmpOptimWrapper'}
        return super().build_optim_wrapper(optim_wrapper)

    def train(self) -> torch.nn.Module:
        # torch 2.1's oneDNN intermittently gives a convolution NaN gradients on AVX2 processors.
        is_faulty = torch.__version__ < '2.2' and torch.backends.cpu.get_cpu_capability() == 'AVX2'
        with torch.backends.mkldnn.flags(enabled=False) if is_faulty else nullcontext():
            return super().train()

    @functools.cached_property
    def _config_text(self) -> str:
        return self.cfg.pretty_text

    def save_checkpoint(self, *args: Any, **options: Any) -> None:
        # mmengine formats the config again for each checkpoint, which takes a fifth of a second.
        text, format_text = self._config_text, Config.pretty_text.fget
        cached_text = property(lambda cfg: text if cfg is self.cfg else format_text(cfg))
        with _replace_attribute(Config, 'pretty_text', cached_text):
            super().save_checkpoint(*args, **options)

    def test(self) -> dict[str, Any]:
        # mmengine's LoggerHook writes the scores to one file from every rank, which can garble it.
        with _replace_attribute(logger_hook, 'dump', master_only(logger_hook.dump)):
            return super().test()


def set_test_dataset_to_train(config: Config) -> None:
    """Change ``config`` to report CorLoc on its training images, through its test pipeline."""
    pipeline = config.test_dataloader.dataset.pipeline

    def convert_dataset(dataset: dict[str, Any]) -> dict[str, Any]:
        if 'datasets' in dataset:
            return {**dataset, 'datasets': [convert_dataset(d) for d in dataset['datasets']]}
        if 'dataset' in dataset:
            return convert_dataset(dataset['dataset'])
        return {**dataset, 'pipeline': pipeline, 'test_mode': True}

    config.test_dataloader.dataset = convert_dataset(config.train_dataloader.dataset)
    config.test_evaluator = [{'type': 'CorLocMetric'}]


def _adapt_default_tta_pipeline(pipeline: list[dict[str, Any]]) -> None:
    """Make the pipeline that mmdet's ``--tta`` derives pack our inputs, and cut after flipping."""
    steps = pipeline[-1].get('transforms', [])
    if steps and steps[-1][0]['type'] == 'PackDetInputs':
        cuts = [[pipeline.pop(-2)]] if pipeline[-2]['type'] == 'NcutSubImages' else []
        flips = sorted(steps[0], key=lambda flip: flip['prob'])
        pipeline[-1]['transforms'] = [flips, *cuts, [{'type': 'PackTagInputs'}]]


@contextmanager
def _replace_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
