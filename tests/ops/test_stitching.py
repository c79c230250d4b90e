import torch
from torch.testing import assert_close

from wsod_plugin.ops.stitching import stitch_maps

LEFT_HALF = [[2.0, 0, 0], [0, 1, 0], [0, 0, 1]]
FLIPPED_RIGHT_HALF = [[-2.0, 0, 2], [0, 1, 0], [0, 0, 1]]


def test_two_halves_give_the_whole_map(device):
    whole = torch.randn(3, 4, 10, device=device)
    halves = torch.stack([whole[..., :5], whole[..., 5:].flip(2)])
    matrices = torch.tensor([LEFT_HALF, FLIPPED_RIGHT_HALF], device=device)
    assert_close(stitch_maps(halves, matrices, (4, 10)), whole, atol=1e-4, rtol=0)


def test_overlapping_maps_are_averaged():
    maps = torch.tensor([2.0, 6]).view(2, 1, 1, 1).expand(2, 1, 3, 3)
    matrices = torch.stack([torch.eye(3), torch.tensor(LEFT_HALF)])
    assert_close(stitch_maps(maps, matrices, (1, 4)), torch.tensor([[[4.0, 4, 2, 2]]]))


def test_an_uncovered_cell_takes_the_nearest_edge():
    stitched = stitch_maps(torch.tensor([[[[1.0, 3]]]]), torch.tensor([LEFT_HALF]), (1, 4))
    assert_close(stitched, torch.tensor([[[1.0, 3, 3, 3]]]))
