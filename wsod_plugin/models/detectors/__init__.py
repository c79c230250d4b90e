"""The detector, and its wrappers for testing."""

from .ensemble import CutEnsemble
from .tta import ProposalTTAModel
from .weak_detector import WeakDetector

__all__ = ['CutEnsemble', 'ProposalTTAModel', 'WeakDetector']
