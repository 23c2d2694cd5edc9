"""Enemy pairs merged into cliques, which make the relaxation tighter and smaller."""

from collections import defaultdict
from collections.abc import Sequence


def merge_cliques(groups: Sequence[Sequence[int]]) -> list[list[int]]:
    """Maximal sets of mutual enemies that between them hold every pair within `groups`."""
    enemies: dict[int, set[int]] = defaultdict(set)
    for group in groups:
        for member in group:
            enemies[member].update(other for other in group if other != member)
    holding: dict[int, set[int]] = defaultdict(set)
    cliques: list[list[int]] = []
    for group in sorted(groups, key=len, reverse=True):
        if set.intersection(*(holding[member] for member in group)):
            continue
        clique = list(group)
        candidates = set.intersection(*(enemies[member] for member in group))
        while candidates:
            best = max(sorted(candidates), key=lambda one: len(enemies[one] & candidates))
            clique.append(best)
            candidates = candidates & enemies[best]
        for member in clique:
            holding[member].add(len(cliques))
        cliques.append(sorted(clique))
    return cliques
