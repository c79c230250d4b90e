"""Losses against tags, and against mined boxes."""

from .partial_aggregation import PartialAggregationLoss
from .refinement import ClusterLoss, WeightedProposalLoss
from .tag_losses import MultiLabelLoss, SoftmaxLoss

__all__ = [
    'ClusterLoss',
    'MultiLabelLoss',
    'PartialAggregationLoss',
    'SoftmaxLoss',
    'WeightedProposalLoss',
]
