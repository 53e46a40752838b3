"""Principal components of dense or sparse rows."""

import numpy as np

from ..arrays import Array, Matrix, is_sparse


def principal_scores(points: Matrix, count: int) -> Array:
    """The leading `count`, or as many as there are. Each points the way of its largest score."""
    mean, size = np.asarray(points.mean(axis=0)).ravel(), min(points.shape)
    if size <= max(200, 4 * count):
        left, lengths, _ = np.linalg.svd((points.toarray() if is_sparse(points) else points) - mean, False)
    else:
        from scipy.sparse.linalg import LinearOperator, svds

        centred = LinearOperator(
            points.shape,
            lambda v: points @ v.ravel() - mean @ v.ravel(),
            lambda u: u.ravel() @ points - u.sum() * mean,
            dtype=float,
        )
        left, lengths, _ = svds(centred, count, v0=np.random.default_rng(0).standard_normal(size), tol=1e-6)
    leading = [k for k in np.argsort(-lengths)[:count] if lengths[k] > 1e-9 * lengths.max()]
    scores = left[:, leading] * lengths[leading]
    return np.asarray(scores * np.sign(scores[abs(scores).argmax(axis=0), range(len(leading))]))
