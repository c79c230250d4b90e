"""Training, detecting and labelling from Python. The ``wsod`` command calls these."""

from .inferencer import WSODInferencer
from .jobs import detect, label, train, write_proposals

__all__ = ['WSODInferencer', 'detect', 'label', 'train', 'write_proposals']
