"""Normalized cuts of the graph of overlapping proposals (Fewer is More, section 3.1)."""

import numpy as np
import scipy.linalg
from numba import njit
from scipy.linalg.blas import ssymv
from scipy.sparse.linalg import LinearOperator, eigsh

# At least this many eigenvectors are found, so that a cut does not depend on the others asked for.
_MIN_EIGENVECTORS = 10
_TOLERANCE = 0.03
_LLOYD_STEPS = 10
_MAX_REFINEMENT_ROUNDS = 20
_SELF_WEIGHT = 1e-3  # The graph has no loops, but a box that touches no other needs a degree.


@njit(cache=True, nogil=True, fastmath=True, error_model='numpy')
def compute_overlap_matrix(bboxes: np.ndarray, over_union: bool = True) -> np.ndarray:
    """N×N intersections of float32 boxes, over their union or else over the row's own area."""
    x1, y1, x2, y2 = bboxes.T.copy()
    areas = np.maximum((x2 - x1) * (y2 - y1), np.float32(1e-6))
    overlaps = np.empty((len(bboxes), len(bboxes)), np.float32)
    zero, union = np.float32(0), np.float32(over_union)
    for i in range(len(bboxes)):
        row, left, top, right, bottom, area = overlaps[i], x1[i], y1[i], x2[i], y2[i], areas[i]
        for j in range(len(bboxes)):
            width = max(min(right, x2[j]) - max(left, x1[j]), zero)
            intersection = width * max(min(bottom, y2[j]) - max(top, y1[j]), zero)
            row[j] = intersection / (area + union * (areas[j] - intersection))
        row[i] = 1
    return overlaps


@njit(cache=True, nogil=True)
def _find_components(weights: np.ndarray) -> np.ndarray:
    # SciPy's would first copy the dense graph into a sparse one, which takes longer than the cut.
    component = np.full(len(weights), -1)
    count, num_unvisited = 0, len(weights)
    for start in range(len(weights)):
        if component[start] >= 0:
            continue
        component[start], stack = count, [start]
        num_unvisited -= 1
        while stack and num_unvisited:
            row = weights[stack.pop()]
            for other in range(len(row)):
                if component[other] < 0 and row[other] > 0:
                    component[other] = count
                    stack.append(other)
                    num_unvisited -= 1
        count += 1
    return component


def normalized_cuts(bboxes: np.ndarray, group_counts: tuple[int, ...]) -> np.ndarray:
    """Cut N×4 boxes into m non-empty groups for each m, from one decomposition.

    Returns:
        len(group_counts)×N group numbers. With fewer than m boxes, each is its own group.
    """
    cuts = np.zeros((len(group_counts), len(bboxes)), np.int64)
    if len(bboxes) < 2 or max(group_counts) == 1:
        return cuts
    weights = compute_overlap_matrix(np.ascontiguousarray(bboxes, np.float32))
    np.fill_diagonal(weights, _SELF_WEIGHT)
    component = _find_components(weights)
    by_size = np.argsort(np.argsort(-np.bincount(component), kind='stable'))[component]
    embedding = None
    for cut, count in zip(cuts, group_counts, strict=True):
        count = min(count, len(bboxes))
        if count <= by_size.max() + 1:
            cut[:] = np.minimum(by_size, count - 1)  # These cuts cost nothing.
            continue
        if embedding is None:
            embedding = _compute_spectral_embedding(
                weights, component, min(max(_MIN_EIGENVECTORS, *group_counts), len(bboxes))
            )
        cut[:] = _discretize(embedding[:, :count])
        _refine_cut(weights, cut, count)
    return cuts


def _compute_spectral_embedding(
    weights: np.ndarray, component: np.ndarray, size: int
) -> np.ndarray:
    """The first solutions of Shi and Malik's (D - W) y = λ D y, as N×size."""
    root = np.sqrt(ssymv(1, weights.T, np.ones(len(weights), np.float32)))
    # Each component's vector is known. Lanczos would miss such repeats, so take them out.
    known = (component[:, None] == np.arange(component.max() + 1)) * root[:, None]
    known /= np.linalg.norm(known, axis=0)
    num_unknown = size - known.shape[1]
    if len(weights) <= 8 * size:
        vectors = np.linalg.eigh(weights / np.outer(root, root) - 2 * known @ known.T)[1]
    else:

        def multiply(vector: np.ndarray) -> np.ndarray:
            # Adding the identity keeps the operator full-rank when boxes are duplicates.
            product = ssymv(1, weights.T, vector / root) / root
            return product + vector - 1.5 * (known @ (vector @ known))

        start = np.random.default_rng(0).standard_normal(len(weights), np.float32)
        operator = LinearOperator(weights.shape, multiply, dtype=np.float32)
        vectors = eigsh(operator, num_unknown, which='LA', v0=start, tol=_TOLERANCE / 2)[1]
    return np.hstack([known, vectors[:, : -num_unknown - 1 : -1]]) / root[:, None]


def _discretize(embedding: np.ndarray) -> np.ndarray:
    """k-means on the rows' directions, initialized deterministically by pivoted QR."""
    count = embedding.shape[1]
    points = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
    seeds = scipy.linalg.qr(points.T, mode='r', pivoting=True)[1][:count]
    groups = (points @ points[seeds].T).argmax(1)
    groups[seeds] = np.arange(count)
    for _ in range(_LLOYD_STEPS):
        centers = (groups == np.arange(count)[:, None]).astype(points.dtype) @ points
        new_groups = (points @ (centers / np.linalg.norm(centers, axis=1, keepdims=True)).T).argmax(
            1
        )
        if np.array_equal(new_groups, groups) or not np.bincount(new_groups, minlength=count).all():
            break
        groups = new_groups
    return groups


@njit(cache=True, nogil=True, error_model='numpy')
def _refine_cut(weights: np.ndarray, groups: np.ndarray, count: int) -> None:
    """Move one box at a time to the group where it lowers the cut most, and empty no group."""
    links = np.zeros((count, len(groups)), np.float32)  # From each group to each box.
    for box, group in enumerate(groups):
        links[group] += weights[box]
    degrees, sizes = links.sum(0), np.bincount(groups)
    inner, volumes = np.zeros(count), np.zeros(count)
    for box, group in enumerate(groups):
        inner[group] += links[group, box]
        volumes[group] += degrees[box]
    for _ in range(_MAX_REFINEMENT_ROUNDS):
        before = groups.copy()
        for box, current_group in enumerate(before):
            # The cut is the number of groups less the sum of inner ÷ volume.
            left = inner[current_group] - 2 * links[current_group, box] + weights[box, box]
            best = (
                inner[current_group] / volumes[current_group]
                - left / (volumes[current_group] - degrees[box])
                + 1e-7
            )
            for group in range(count):
                joined = inner[group] + 2 * links[group, box] + weights[box, box]
                gain = joined / (volumes[group] + degrees[box]) - inner[group] / volumes[group]
                if group != current_group and sizes[current_group] > 1 and gain > best:
                    best, groups[box] = gain, group
            for group, sign in ((current_group, -1), (groups[box], 1)):
                if groups[box] != current_group:
                    inner[group] += 2 * sign * links[group, box] + weights[box, box]
                    volumes[group] += sign * degrees[box]
                    sizes[group] += sign
                    links[group] += np.float32(sign) * weights[box]
        if (groups == before).all():
            break


def compute_average_density(bboxes: np.ndarray) -> np.ndarray:
    """Eq. 1: for each box, the mean over its area of how many of the boxes cover that point.

    Summing over superregions equals summing each box's intersection with it, so this is exact.
    """
    return compute_overlap_matrix(np.ascontiguousarray(bboxes, np.float32), False).sum(1)


def filter_by_density(bboxes: np.ndarray, groups: np.ndarray, ratio: float) -> np.ndarray:
    """``groups``, with -1 for the least dense ``ratio`` of each group, rounded down."""
    kept = groups.copy()
    for group in np.unique(groups) if ratio else ():
        members = np.flatnonzero(groups == group)
        order = np.argsort(compute_average_density(bboxes[members]), kind='stable')
        kept[members[order[: int(ratio * len(members))]]] = -1
    return kept
