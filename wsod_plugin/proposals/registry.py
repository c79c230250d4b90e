"""The registry of proposal generators."""

from mmengine.registry import Registry

# A generator is a function (image, max_boxes, **options) -> N×4 array. See docs/proposals.md.
PROPOSAL_GENERATORS = Registry('proposal generator', scope='wsod_plugin')
