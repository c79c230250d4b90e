"""The order in which images are offered for review."""

import heapq
from collections import Counter, defaultdict, deque

from ..structures.results import Results

_NO_BOX_LABEL = -1


def compute_review_order(results: Results) -> list[int]:
    """Return a permutation of the indices of ``results.images``, highest priority first.

    Each step takes the class that occurs in the fewest images so far, trusted images included,
    and appends its remaining image of lowest ``certainty``. Images without boxes form one more
    class if their certainty is below 1, and otherwise follow the rest. Trusted images are last.
    """
    images = results.images
    image_labels = [set(image.labels.tolist()) or {_NO_BOX_LABEL} for image in images]
    queues: dict[int, deque[int]] = defaultdict(deque)
    image_counts: Counter[int] = Counter()
    empty_indices, trusted_indices = [], []
    # The lowest score breaks ties. Format 1 stores no certainty, so it is 1 for every image.
    keys = [(image.certainty, min(image.scores.tolist(), default=1)) for image in images]
    for index in sorted(range(len(images)), key=keys.__getitem__):
        if images[index].is_trusted:
            trusted_indices.append(index)
            image_counts.update(image_labels[index])
        elif len(images[index].labels) == 0 and images[index].certainty >= 1:
            empty_indices.append(index)
        else:
            for label in image_labels[index]:
                queues[label].append(index)

    def get_priority(label: int) -> tuple[int, tuple[float, float], int]:
        return image_counts[label], keys[queues[label][0]], label

    order: dict[int, None] = {}  # An ordered set.
    heap = sorted(map(get_priority, queues))
    while heap:
        priority = heapq.heappop(heap)
        label = priority[-1]
        queue = queues[label]
        while queue and queue[0] in order:
            queue.popleft()
        if not queue:
            continue
        # An entry is stale if an image with this label was selected through another label.
        if priority == get_priority(label):
            order[queue[0]] = None
            image_counts.update(image_labels[queue[0]])
        heapq.heappush(heap, get_priority(label))
    return [*order, *empty_indices, *trusted_indices]
