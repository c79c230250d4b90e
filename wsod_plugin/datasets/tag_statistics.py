"""Statistics of a data set's tags."""

import itertools
from collections import Counter
from collections.abc import Sequence

_MIN_COOCCURRENCE_RATIO = 0.9


def find_cooccurring_labels(tags: Sequence[Sequence[int]]) -> list[int]:
    """Return the labels that tags cannot separate, given each image's labels.

    Two labels co-occur if each is in at least 90% of the other's images.
    """
    label_counts = Counter(label for labels in tags for label in labels)
    pair_counts: Counter[tuple[int, int]] = Counter()
    for labels, count in Counter(tuple(sorted(labels)) for labels in tags).items():
        for pair in itertools.combinations(labels, 2):
            pair_counts[pair] += count
    return sorted(
        {
            label
            for pair, count in pair_counts.items()
            if count >= _MIN_COOCCURRENCE_RATIO * max(label_counts[label] for label in pair)
            for label in pair
        }
    )
