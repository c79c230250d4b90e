"""RoI extractors: from C×h×w features and N×4 RoIs in cells to N×``out_channels`` vectors."""

from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops.region_sums import compute_bbox_and_ring_means, compute_bin_means
from ...ops.roi_pooling import max_pool_regions
from ..backbones.vgg_fcs import POOLED_SIZE, VGGSharedFCs

_REFERENCE_SIDE, _MIN_SIDE = 10, 0.3  # In cells.
# As fractions of a RoI's side: three bins inside it, and one beyond each end.
_BIN_EDGES = (-0.25, 0, 1 / 3, 2 / 3, 1, 1.25)


@MODELS.register_module()
class RoIPoolExtractor(VGGSharedFCs):
    """Fast R-CNN's RoI pooling, then fc6 and fc7."""

    def forward(self, feats: Tensor, rois: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(max_pool_regions(feats, rois, POOLED_SIZE))


@MODELS.register_module()
class ContrastExtractor(nn.Module):
    """The difference between the mean features inside a RoI and in the ring around it.

    Every patch of a transformer encodes the image's content, so a detection stream that reads only
    the inside converges on arbitrary small boxes. One that reads contrast must cover the object.

    Args:
        in_channels: C.
        out_channels: The number of learned features.
        ring: The ring extends to this multiple of the RoI's size.
        ring_weight: The multiple of the ring's mean that is subtracted.
        area_power: The contrast is multiplied by this power of the RoI's area.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int = 64,
        ring: float = 1.4,
        ring_weight: float = 0.7,
        area_power: float = 0.2,
    ) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.channel_reduction = nn.Linear(in_channels, out_channels)
        self.ring, self.ring_weight, self.area_power = ring, ring_weight, area_power

    def forward(self, feats: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inner means, for the classification stream, and the contrasts."""
        reduced = self.channel_reduction(feats.movedim(0, 2)).relu().movedim(2, 0)
        inner_means, ring_means, areas = compute_bbox_and_ring_means(reduced, rois, self.ring)
        contrasts = inner_means - self.ring_weight * ring_means
        return inner_means, contrasts * (areas / _REFERENCE_SIDE**2) ** self.area_power


@MODELS.register_module()
class CellExtractor(nn.Module):
    """The mean features of a 5×5 grid of bins in and around each RoI, through one hidden layer.

    Args:
        in_channels: C.
        cell_channels: The number of channels that the features are reduced to before pooling.
        out_channels: The hidden layer's width.
        dropout: The probability after the hidden layer.
        reduction_channels: The width of the channel reduction. None is 6 × ``cell_channels``.
        input_dropout: The probability that an input channel is dropped for a whole image.
    """

    def __init__(
        self,
        in_channels: int,
        cell_channels: int = 32,
        out_channels: int = 256,
        dropout: float = 0,
        reduction_channels: int | None = None,
        input_dropout: float = 0,
    ) -> None:
        super().__init__()
        self.out_channels, hidden_channels = out_channels, reduction_channels or 6 * cell_channels
        self.input_dropout = nn.Dropout2d(input_dropout)
        self.channel_reduction = nn.Sequential(
            nn.Linear(in_channels, hidden_channels),
            nn.ReLU(),
            nn.Linear(hidden_channels, cell_channels),
        )
        self.grid_fc = nn.Linear((len(_BIN_EDGES) - 1) ** 2 * cell_channels, out_channels)
        self.size_fc = nn.Linear(2, out_channels)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def reduce_channels(self, feats: Tensor) -> Tensor:
        """Map C×h×w to ``cell_channels``×h×w."""
        cells = self.input_dropout(feats[None])[0].permute(1, 2, 0)
        return self.channel_reduction(cells).permute(2, 0, 1)

    def pool_bins(self, reduced_feats: Tensor, rois: Tensor) -> Tensor:
        """Return each RoI's flattened bin means."""
        return compute_bin_means(reduced_feats, rois, _BIN_EDGES).flatten(1)

    def embed_bins(self, bins: Tensor, rois: Tensor) -> Tensor:
        """Apply the hidden layer to the output of ``pool_bins`` and the RoIs' log sizes."""
        sides = (rois[:, 2:] - rois[:, :2]).clamp(min=_MIN_SIDE) / _REFERENCE_SIDE
        return self.activation(self.grid_fc(bins) + self.size_fc(sides.log()))

    def forward(self, feats: Tensor, rois: Tensor) -> Tensor:
        return self.embed_bins(self.pool_bins(self.reduce_channels(feats), rois), rois)
