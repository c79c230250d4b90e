"""Graph-based segmentation (Felzenszwalb and Huttenlocher 2004), in Numba."""

import numpy as np
from numba import njit

_BUCKETS_PER_LEVEL = 8  # Color distances are quantized to 1/8 for a counting sort.


@njit(cache=True, nogil=True, fastmath=True)
def build_sorted_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges between adjacent pixels of an H×W×3 float32 image in 0..255.

    Returns:
        E×2 pixel indices and E color distances, by ascending distance.
    """
    height, width = image.shape[:2]
    pixels = image.reshape(-1, 3)
    buckets = np.full((height * width, 2), -1, np.int16)
    starts = np.zeros(443 * _BUCKETS_PER_LEVEL, np.int32)
    for y in range(height):
        for x in range(width):
            a = y * width + x
            for down in range(2):
                if (y + 1 < height) if down else (x + 1 < width):
                    b = a + width if down else a + 1
                    squared_distance = np.float32(0)
                    for channel in range(3):
                        squared_distance += (pixels[a, channel] - pixels[b, channel]) ** 2
                    bucket = int(np.sqrt(squared_distance) * _BUCKETS_PER_LEVEL)
                    buckets[a, down] = bucket
                    starts[bucket + 1] += 1
    starts = np.cumsum(starts)
    endpoints = np.empty((starts[-1], 2), np.uint32)
    distances = np.empty(starts[-1], np.float32)
    for a in range(height * width):
        for down in range(2):
            bucket = buckets[a, down]
            if bucket >= 0:
                position = starts[bucket]
                starts[bucket] += 1
                endpoints[position, 0] = a
                endpoints[position, 1] = a + width if down else a + 1
                distances[position] = bucket / _BUCKETS_PER_LEVEL
    return endpoints, distances


@njit(cache=True, nogil=True, inline='always')
def find_root(parent: np.ndarray, node: int) -> int:
    """Return the root of a union-find tree, with path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@njit(cache=True, nogil=True, inline='always')
def _merge_trees(parent: np.ndarray, size: np.ndarray, a: int, b: int) -> int:
    if size[a] < size[b]:
        a, b = b, a
    parent[b] = a
    size[a] += size[b]
    return a


@njit(cache=True, nogil=True)
def segment_graph(
    endpoints: np.ndarray, distances: np.ndarray, pixel_count: int, k: float, min_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Segment the graph of ``build_sorted_edges``. A larger ``k`` gives larger regions.

    Returns:
        Each pixel's region, numbered from 0, and the two regions of every edge on a boundary.
    """
    parent = np.arange(pixel_count).astype(np.uint32)
    size = np.ones(pixel_count, np.int32)
    merge_thresholds = np.full(pixel_count, k, np.float32)
    boundary_edges = np.empty_like(endpoints)
    count = 0
    for edge in range(len(endpoints)):
        a, b = find_root(parent, endpoints[edge, 0]), find_root(parent, endpoints[edge, 1])
        if a == b:
            continue
        if distances[edge] <= min(merge_thresholds[a], merge_thresholds[b]):
            root = _merge_trees(parent, size, a, b)
            merge_thresholds[root] = distances[edge] + k / size[root]
        else:
            boundary_edges[count, 0], boundary_edges[count, 1] = a, b
            count += 1

    boundary_count = 0
    for edge in range(count):
        a, b = (
            find_root(parent, boundary_edges[edge, 0]),
            find_root(parent, boundary_edges[edge, 1]),
        )
        if a == b:
            continue
        if min(size[a], size[b]) < min_size:
            _merge_trees(parent, size, a, b)
        else:
            boundary_edges[boundary_count, 0], boundary_edges[boundary_count, 1] = a, b
            boundary_count += 1

    labels = np.full(pixel_count, -1, np.int32)
    num_regions = 0
    for pixel in range(pixel_count):
        root = find_root(parent, np.uint32(pixel))
        if labels[root] < 0:
            labels[root] = num_regions
            num_regions += 1
        labels[pixel] = labels[root]
    neighbors = np.empty((boundary_count, 2), np.int32)
    for edge in range(boundary_count):
        neighbors[edge, 0] = labels[boundary_edges[edge, 0]]
        neighbors[edge, 1] = labels[boundary_edges[edge, 1]]
    return labels, neighbors
