"""Regression trees from items' features to their parameters (Breiman and others, 1984)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import require_extra

LEAF_SIZE = 10
_FOLDS = 10
_MOST_PRUNINGS = 30
_BORROWED = 5
"""A small leaf's variance is shrunk toward the whole tree's, as if by this many more items."""


class Feature(NamedTuple):
    """A number, or whether a categorical attribute has one `level`."""

    name: str
    level: str | None = None

    def side(self, threshold: float, above: bool) -> str:
        if self.level is not None:
            return f"{self.name} is {'' if above else 'not '}{self.level}"
        if np.isinf(threshold):
            return f"{self.name} is {'missing' if above else 'known'}"
        return f"{self.name} {'>' if above else '≤'} {threshold:.4g}"


def pruned_means(tree: Any, costs: Floats) -> Floats:
    """Nodes × costs: what each node's items are predicted to be, once a leaf costs that much.

    scikit-learn would grow the `tree` anew for each cost. A node is numbered before its children.
    """
    children = np.column_stack([tree.children_left, tree.children_right])
    inner = np.flatnonzero(children[:, 0] >= 0)
    as_leaf = (tree.impurity * tree.n_node_samples / tree.n_node_samples[0])[:, None] + costs
    best = as_leaf.copy()
    for node in inner[::-1]:
        best[node] = np.minimum(as_leaf[node], best[children[node]].sum(axis=0))
    cut = best == as_leaf
    means = np.tile(tree.value[:, 0], len(costs))
    for node in inner:
        means[children[node]] = np.where(cut[node], means[node], means[children[node]])
        cut[children[node]] |= cut[node]
    return means


class Tree:
    """The smallest tree whose cross-validated error is within a standard error of the best."""

    def __init__(self, features: Floats, values: Floats, seed: int) -> None:
        require_extra("calibration", "predicting items", "sklearn")
        from sklearn.model_selection import KFold
        from sklearn.tree import DecisionTreeRegressor

        def pruned(cost: float) -> Any:
            return DecisionTreeRegressor(min_samples_leaf=LEAF_SIZE, ccp_alpha=cost, random_state=0)

        path = pruned(0).cost_complexity_pruning_path(features, values).ccp_alphas.clip(0)[::-1]
        # One cost for each pruning, the bare root first, inside the range where it is the best.
        costs = np.append(2 * values.var(), np.sqrt(path[1:] * path[:-1]))
        if len(costs) > _MOST_PRUNINGS:
            costs = costs[np.unique(np.geomspace(1, len(costs), _MOST_PRUNINGS).astype(int) - 1)]
        folds = KFold(_FOLDS, shuffle=True, random_state=seed % 2**32)
        losses = np.empty((len(costs), len(values)))
        for grown_on, held_out in folds.split(features):
            whole = pruned(0).fit(features[grown_on], values[grown_on])
            guesses = pruned_means(whole.tree_, costs)[whole.apply(features[held_out])]
            losses[:, held_out] = (guesses.T - values[held_out]) ** 2
        errors = losses.mean(axis=1)
        bound = errors.min() + losses[errors.argmin()].std() / np.sqrt(len(values))
        chosen = int((errors <= bound).argmax())
        self._fitted = pruned(costs[chosen]).fit(features, values)
        self._always_known = np.isnan(features).sum(axis=0) == 0
        self.explained = float(1 - errors[chosen] / errors[0]) if chosen else 0.0
        tree = self._fitted.tree_
        sizes = tree.n_node_samples
        overall = max(float(np.mean((self._fitted.predict(features) - values) ** 2)), 1e-12)
        # A leaf fits its own items better than it will fit new ones.
        variances = (sizes * tree.impurity.clip(0) + _BORROWED * overall) / (sizes + _BORROWED)
        self._deviations: Floats = np.sqrt(variances * max(errors[chosen] / overall, 1))

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """Each item's mean and deviation.

        An item stops short of a leaf where the tree asks for a feature that it lacks, unless the
        tree has learnt what lacking it means.
        """
        tree = self._fitted.tree_
        items, nodes = self._fitted.decision_path(features).nonzero()
        asked = tree.feature[nodes].clip(0)
        stuck = np.isnan(features[items, asked]) & self._always_known[asked]
        ends = self._fitted.apply(features)
        np.minimum.at(ends, items[stuck], nodes[stuck])  # a node is numbered before its children
        return tree.value[ends, 0, 0], self._deviations[ends]

    def leaves(self, features: Sequence[Feature]) -> Iterator[tuple[str, int, float, float]]:
        """Each leaf's conditions, size, mean and deviation."""
        tree = self._fitted.tree_
        waiting: list[tuple[int, dict[tuple[int, bool], str]]] = [(0, {})]
        while waiting:
            node, conditions = waiting.pop()
            if tree.children_left[node] < 0:
                rule = " and ".join(conditions.values()) or "every item"
                yield rule, tree.n_node_samples[node], tree.value.item(node), self._deviations[node]
                continue
            at = tree.feature[node]
            for above, children in [(True, tree.children_right), (False, tree.children_left)]:
                # A later bound on the same side of a feature is the tighter one.
                side = {(at, above): features[at].side(tree.threshold[node], above)}
                waiting.append((children[node], conditions | side))
