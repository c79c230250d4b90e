"""Hooks for mmengine's runner."""

from .calibration_hook import CalibrationHook
from .checkpoint_hook import SafeCheckpointHook
from .concept_hook import ConceptHook
from .divergence_hook import DivergenceHook
from .fill_cache_hook import FillCacheHook
from .seed_hook import EpochSeedHook
from .self_training_hook import SelfTrainingHook
from .stage_hook import StageHook
from .thread_hook import NumThreadsHook
from .visualization_hook import HeatMapVisualizationHook

__all__ = [
    'CalibrationHook',
    'ConceptHook',
    'DivergenceHook',
    'EpochSeedHook',
    'FillCacheHook',
    'HeatMapVisualizationHook',
    'NumThreadsHook',
    'SafeCheckpointHook',
    'SelfTrainingHook',
    'StageHook',
]
