"""Choosing a score threshold for each class from image tags."""

import numpy as np

_POOLED_WEIGHT = 3  # The other classes together count as this many tagged images.
_MIN_RATIO_TO_MEDIAN = 0.5


def select_score_thresholds(top_scores: np.ndarray, is_tagged: np.ndarray) -> np.ndarray:
    """Return for each class the threshold that maximizes the F1 score of predicting its tag.

    The other classes' images count with a small weight, which decides for a class with few images
    or none. A threshold is at least half the median score of the tagged images, because tags do
    not penalize the low-scoring extra boxes in those images.

    Args:
        top_scores: N×K, each class's highest detection score in each image.
        is_tagged: N×K, with at least one true value.
    """
    order = np.argsort(-top_scores, axis=None, kind='stable')
    scores, is_positive = top_scores.ravel()[order], is_tagged.ravel()[order]
    labels = order % top_scores.shape[1]
    midpoints = (scores + np.append(scores[1:], 0)) / 2
    thresholds = []
    for label in range(top_scores.shape[1]):
        weights = np.where(labels == label, 1, min(1, _POOLED_WEIGHT / is_positive.sum()))
        true_positives = np.cumsum(weights * is_positive)
        f1_scores = 2 * true_positives / (np.cumsum(weights) + true_positives[-1])
        median = scores[np.searchsorted(true_positives, true_positives[-1] / 2)]
        thresholds.append(max(midpoints[f1_scores.argmax()], _MIN_RATIO_TO_MEDIAN * median))
    return np.array(thresholds)
