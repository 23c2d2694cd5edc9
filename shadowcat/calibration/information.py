"""Standard errors at the mode, from the observed information (Louis, 1982).

That is the information there would be if abilities were known, less the variance of each
examinee's gradient over their posterior. The gradient is smooth in ability, so its variance is
taken from its parts along the posterior's first few orthogonal polynomials.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg, sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.calibration.marginal import Expectation, MarginalPosterior
from shadowcat.calibration.populations import log_weights
from shadowcat.irt.node_counts import indicators

_DEGREE = 4
_NUDGE = 1e-5
_PEOPLE_AT_ONCE = 10_000
MOST_JOINT = 4000
"""With more parameters, each item's errors are worked out as if the other items were known."""
_DENSE = 0.04
"""A matrix this full is squared faster as a dense one."""
_LEAST_SHARE = 1e-4
"""Of the information with known abilities, the least that is taken to be left in any direction."""


def covariances(
    posterior: MarginalPosterior, points: Sequence[Floats], expected: Expectation
) -> list[Floats]:
    """Of each item's point, set by set, and last of each group's."""
    ends = np.cumsum([point.size for point in points])
    places = [
        np.arange(end - p.size, end).reshape(p.shape) for end, p in zip(ends, points, strict=True)
    ]
    complete = _complete_information(posterior, points, expected)
    gradients = _gradients(posterior, points, expected, places)
    is_joint = ends[-1] <= MOST_JOINT
    information = np.zeros((ends[-1], ends[-1]) if is_joint else (0, 0))
    missing = [np.zeros(blocks.shape) for blocks in complete]
    for parts in _variance_parts(posterior, expected.weights, gradients, ends[-1]):
        if is_joint:
            information -= _square(parts)
            continue
        by_column = parts.tocsc()
        for blocks, at in zip(missing, places, strict=True):
            columns = [by_column[:, each] for each in at.T]
            blocks += np.array([[(x * y).sum(axis=0) for x in columns] for y in columns]).T
    if not is_joint:
        return [_inverse(c - m, c) for c, m in zip(complete, missing, strict=True)]
    known = np.zeros(information.shape)
    cells = [(at[:, :, None], at[:, None, :]) for at in places]
    for blocks, cell in zip(complete, cells, strict=True):
        known[cell] = blocks
    try:
        covariance = linalg.cho_solve(linalg.cho_factor(information + known), np.eye(len(known)))
    except linalg.LinAlgError:
        covariance = _inverse(information + known, known)
    return [covariance[cell] for cell in cells]


def _inverse(information: Floats, complete: Floats) -> Floats:
    """With very large errors in any direction in which the posterior is flat, or not at a peak."""
    sizes = np.sqrt(np.abs(complete.diagonal(0, -2, -1)) + 1e-12)
    products = sizes[..., :, None] * sizes[..., None, :]
    shares, axes = np.linalg.eigh(information / products)
    return np.asarray((axes / shares.clip(_LEAST_SHARE)[..., None, :]) @ axes.mT / products)


def _complete_information(
    posterior: MarginalPosterior, points: Sequence[Floats], expected: Expectation
) -> list[Floats]:
    """The M-step's own curvature, by differences of its gradient while the counts are held."""

    def gradients(column: int, nudge: float) -> list[Floats]:
        moved = [point + nudge * (np.arange(point.shape[1]) == column) for point in points]
        held = expected._replace(curves=posterior.curves(moved))
        return [density.gradient for density in posterior.densities(moved, held)]

    blocks = [np.zeros((*point.shape, point.shape[1])) for point in points]
    for column in range(max(point.shape[1] for point in points)):
        sides = zip(blocks, gradients(column, -_NUDGE), gradients(column, _NUDGE), strict=True)
        for block, below, above in sides:
            block[:, :, column : column + 1] = ((below - above) / (2 * _NUDGE))[..., None]
    free = posterior.free_groups
    blocks[-1] = np.where(free[:, :, None] & free[:, None, :], blocks[-1], np.eye(2))
    return [(block + block.mT) / 2 for block in blocks]


def _gradients(
    posterior: MarginalPosterior,
    points: Sequence[Floats],
    expected: Expectation,
    places: Sequence[Ints],
) -> dict[int, tuple[Ints, Floats]]:
    """For each answer and each group, its parameters' places and its nodes × parameters gradient.

    The keys are the columns of the answers' indicators, which those of the groups follow.
    """
    items = posterior.items
    found = {}
    for own, point, curves, at in zip(
        posterior.sets, points, expected.curves, places, strict=False
    ):
        by_point = curves.gradients.transpose(1, 3, 2, 0) @ own.jacobian(own.values(point))
        for score, row in np.ndindex(by_point.shape[:2]):
            found[score * len(items) + own.items[row]] = at[row], by_point[score, row]
    _, by_group = log_weights(points[-1], posterior.nodes)
    for group, gradient in enumerate(by_group.transpose(1, 2, 0) * posterior.free_groups[:, None]):
        found[items.categories * len(items) + group] = places[-1][group], gradient
    return found


def _variance_parts(
    posterior: MarginalPosterior,
    weights: Floats,
    gradients: dict[int, tuple[Ints, Floats]],
    size: int,
) -> Iterator[sparse.coo_array]:
    """Matrices of (examinee, degree) × parameters, whose squares add up to the variances."""
    sample = posterior.sample
    answers = indicators(sample.scores, posterior.items.categories)
    answers = sparse.hstack([answers, sample.members], format="csr")
    for first in range(0, len(weights), _PEOPLE_AT_ONCE):
        some = slice(first, first + _PEOPLE_AT_ONCE)
        given = answers[some].tocsc()
        polynomials = _weighted_polynomials(weights[some], posterior.nodes)
        entries = []
        for column, (places, gradient) in gradients.items():
            people = given.indices[given.indptr[column] : given.indptr[column + 1]]
            rows = (people[:, None] * _DEGREE + np.arange(_DEGREE, dtype=np.int32)).ravel()
            values = polynomials[people].reshape(len(rows), len(gradient)) @ gradient
            columns = places.astype(np.int32).repeat(len(rows))
            entries.append((values.T.ravel(), np.tile(rows, len(places)), columns))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        shape = (len(polynomials) * _DEGREE, size)
        yield sparse.coo_array((values, (rows, columns)), shape=shape)


def _weighted_polynomials(weights: Floats, nodes: Floats) -> Floats:
    """Examinees × degrees × nodes: orthonormal under each posterior, and times its weights."""
    found = np.empty((len(weights), _DEGREE, len(nodes)))
    roots = np.sqrt(weights)
    earlier = np.zeros(weights.shape)
    latest = roots
    length = np.zeros((len(weights), 1))
    for degree in range(_DEGREE):  # the three-term recurrence, on polynomials times √weight
        centre = (latest * latest) @ nodes[:, None]
        raised = (nodes - centre) * latest - length * earlier
        length = np.sqrt(np.einsum("iq,iq->i", raised, raised))[:, None]
        earlier = latest
        latest = raised / (length + 1e-9)
        found[:, degree] = latest * roots
    return found


def _square(parts: sparse.coo_array) -> Floats:
    if parts.nnz < _DENSE * parts.shape[0] * parts.shape[1]:
        rows = parts.tocsr()
        return np.asarray((rows.T @ rows).toarray())
    dense = parts.toarray()
    return np.asarray(dense.T @ dense)
