"""The online miners of ``TwoStreamRoIHead``, which select the seeds that supervise a stage."""

from .clusters import ClusterMiner
from .seeds import Seeds
from .top_box import TopBoxMiner
from .top_ratio import TopShareMiner

__all__ = ['ClusterMiner', 'Seeds', 'TopBoxMiner', 'TopShareMiner']
