"""Hierarchical grouping of regions (Uijlings et al. 2013, section 3.1), in Numba."""

import heapq

import numpy as np
from numba import njit

from .segmentation import find_root

COLOR_BINS = 16
TEXTURE_BINS = 16
_COLOR_END = 3 * COLOR_BINS
_NUM_BINS = 3 * (COLOR_BINS + TEXTURE_BINS)


@njit(cache=True, nogil=True, fastmath=True)
def compute_histogram_bins(image: np.ndarray) -> np.ndarray:
    """Return each pixel's color bin and texture bin per channel, as H×W×6 indices.

    A texture bin is one of eight gradient directions, weak or strong.
    """
    height, width = image.shape[:2]
    bins = np.empty((height, width, 6), np.uint8)
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            for c in range(3):
                dx = image[y, right, c] - image[y, left, c]
                dy = image[below, x, c] - image[above, x, c]
                direction = (dx > 0) + 2 * (dy > 0) + 4 * (abs(dx) > abs(dy))
                is_strong = abs(dx) + abs(dy) > 8
                bins[y, x, c] = c * COLOR_BINS + int(image[y, x, c]) * COLOR_BINS // 256
                bins[y, x, 3 + c] = _COLOR_END + c * TEXTURE_BINS + direction + 8 * is_strong
    return bins


@njit(cache=True, nogil=True)
def describe_regions(
    labels: np.ndarray, bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes, areas and histograms of R regions, and R - 1 rows for their unions."""
    height, width = labels.shape
    num_regions = labels.max() + 1
    bboxes = np.zeros((2 * num_regions - 1, 4), np.int32)
    bboxes[:, 0], bboxes[:, 1] = width, height
    sizes = np.zeros(len(bboxes), np.float32)
    histograms = np.zeros((len(bboxes), _NUM_BINS), np.float32)
    for y in range(height):
        for x in range(width):
            r = labels[y, x]
            bboxes[r, 0], bboxes[r, 1] = min(bboxes[r, 0], x), min(bboxes[r, 1], y)
            bboxes[r, 2], bboxes[r, 3] = max(bboxes[r, 2], x + 1), y + 1
            sizes[r] += 1
            for bin_index in range(6):
                histograms[r, bins[y, x, bin_index]] += 1
    for r in range(num_regions):
        for bin_index in range(_NUM_BINS):
            histograms[r, bin_index] /= 3 * sizes[r]
    return bboxes, sizes, histograms


@njit(cache=True, nogil=True, fastmath=True)
def _compute_similarity(
    bboxes: np.ndarray,
    sizes: np.ndarray,
    histograms: np.ndarray,
    a: int,
    b: int,
    area: float,
    first_bin: int,
) -> float:
    intersection = np.float32(0)
    for bin_index in range(np.uint32(first_bin), np.uint32(_NUM_BINS)):
        intersection += min(histograms[a, bin_index], histograms[b, bin_index])
    width = max(bboxes[a, 2], bboxes[b, 2]) - min(bboxes[a, 0], bboxes[b, 0])
    height = max(bboxes[a, 3], bboxes[b, 3]) - min(bboxes[a, 1], bboxes[b, 1])
    # The paper's size and fill terms sum to a constant minus the enclosing box's area ratio.
    return intersection - width * height / area


@njit(cache=True, nogil=True, fastmath=True)
def group_regions(
    bboxes: np.ndarray,
    sizes: np.ndarray,
    histograms: np.ndarray,
    boundary_edges: np.ndarray,
    use_color: bool,
) -> np.ndarray:
    """Merge the most similar neighbors until one region is left.

    Takes what ``describe_regions`` and ``segment_graph`` return, and fills their last rows.

    Returns:
        The box of every region, the last merged first.
    """
    num_nodes = len(bboxes)
    num_regions = (num_nodes + 1) // 2
    area = sizes[:num_regions].sum()
    first_bin = 0 if use_color else _COLOR_END

    # Each region's neighbors are a linked list, so a merge joins two lists without copying.
    head = np.full(num_nodes, -1, np.int32)
    next_links = np.empty(2 * len(boundary_edges), np.int32)
    neighbor = boundary_edges.ravel()
    for link in range(len(neighbor)):
        owner = neighbor[link ^ 1]
        next_links[link], head[owner] = head[owner], link

    parent = np.arange(num_nodes)
    visited_by = np.full(num_nodes, -1, np.int32)
    queue = [(0.0, 0, 0)][:0]
    for region in range(num_nodes):
        a = b = region
        if region >= num_regions:
            _, a, b = heapq.heappop(queue)
            while parent[a] != a or parent[b] != b:
                _, a, b = heapq.heappop(queue)
            parent[a] = parent[b] = region
            sizes[region] = sizes[a] + sizes[b]
            size_ratio = sizes[a] / sizes[region]
            for bin_index in range(_NUM_BINS):
                histograms[region, bin_index] = (
                    size_ratio * histograms[a, bin_index]
                    + (1 - size_ratio) * histograms[b, bin_index]
                )
            for axis in range(2):
                bboxes[region, axis] = min(bboxes[a, axis], bboxes[b, axis])
                bboxes[region, axis + 2] = max(bboxes[a, axis + 2], bboxes[b, axis + 2])

        list_heads = (np.int64(head[a]), np.int64(head[b]) if a != b else -1)
        head[region] = -1
        for first in list_heads:
            link = int(first)
            while link >= 0:
                next_link = next_links[link]
                other = find_root(parent, np.int64(neighbor[link]))
                if other != region and visited_by[other] != region:
                    visited_by[other] = region
                    next_links[link], head[region] = head[region], link
                    if other < region:
                        score = _compute_similarity(
                            bboxes, sizes, histograms, region, other, area, first_bin
                        )
                        heapq.heappush(queue, (-score, region, other))
                link = next_link
    return bboxes[::-1].copy()


@njit(cache=True, nogil=True, fastmath=True)
def remove_duplicate_bboxes(bboxes: np.ndarray, iou_thr: float, max_num: int) -> np.ndarray:
    """Return the indices of up to ``max_num`` boxes with IoU <= ``iou_thr`` to earlier ones."""
    keep_inds = np.empty(min(max_num, len(bboxes)), np.int64)
    x1, y1, x2, y2, areas = np.empty((5, len(keep_inds)), np.float32)
    count = 0
    for index in range(len(bboxes)):
        if count == len(keep_inds):
            break
        left, top, right, bottom = bboxes[index]
        area = (right - left) * (bottom - top)
        duplicate_count = 0
        for i in range(count):
            width = max(min(right, x2[i]) - max(left, x1[i]), np.float32(0))
            intersection = width * (min(bottom, y2[i]) - max(top, y1[i]))
            duplicate_count += intersection > np.float32(iou_thr) * (area + areas[i] - intersection)
        if duplicate_count == 0:
            x1[count], y1[count], x2[count], y2[count] = left, top, right, bottom
            areas[count], keep_inds[count] = area, index
            count += 1
    return keep_inds[:count]
