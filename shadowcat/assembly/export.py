"""The joint model of a batch, for another solver."""

import os
from itertools import product

from shadowcat.assembly.batch import Batch
from shadowcat.assembly.joint import MOST_VARIABLES, JointModel, variable_count
from shadowcat.errors import InputError
from shadowcat.solver import pulp_solvers


def check_size(batch: Batch) -> None:
    if (count := variable_count(batch)) > MOST_VARIABLES:
        raise InputError(
            f"one programme for all the forms would have {count:,} variables, and the limit is"
            f" {MOST_VARIABLES:,}",
            "ask for fewer forms, or leave out --export and --solver",
        )


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{at + 1}" for at in range(count)]


def export_batch(batch: Batch, path: str | os.PathLike[str]) -> None:
    if not all(part.objective.is_linear for part in batch.parts):
        raise InputError(
            "the A, D and c criteria are not linear, so no .lp or .mps file can hold them",
            "leave out --export, or use --solver, which adds tangents until they are enough",
        )
    joint = JointModel.whole(batch)
    ids = batch.blueprint.columns.ids
    pairs = [f"forms{one + 1}_{other + 1}" for one, other in joint.pairs]

    def in_each_pair(word: str) -> list[str]:
        return [f"{pair}_{word}_{ids[at]}" for pair in pairs for at in joint.shareable]

    integers, shortfalls, rows = [], [], []
    for form in range(batch.forms):
        part = batch.part_of(form)
        prefix = f"form{form // batch.forms_in_a_test + 1}_" + f"{part.name}_" * bool(part.name)
        own = [prefix + name for name in pulp_solvers.column_names(part.blueprint, part.programme)]
        integers += own[: len(ids)]
        shortfalls += own[len(ids) :]
        cuts = _numbered("loss", len(part.objective.cuts()[1]))
        rules = pulp_solvers.row_names(part.blueprint, part.programme)
        rows += [prefix + name for name in rules + cuts]
    rows += [f"use_{ids[at]}" for at in joint.limited]
    panels = [f"form{at + 1}" for at in range(batch.sets)] if batch.paths else []
    for panel, (number, each) in product(panels, enumerate(batch.paths, 1)):
        rows += _numbered(f"{panel}_path{number}", len(each.rules.lower))
    rows += [f"{panel}_once_{ids[at]}" for panel in panels for at in joint.reusable]
    sharing = in_each_pair("both") + [f"{pair}_overlap" for pair in pairs]
    shares = in_each_pair("share")
    columns = [*integers, *shortfalls, "loss"]
    # What lies between is there for soft rules on paths.
    rows += _numbered("path_loss", joint.programme.height - len(rows) - len(sharing)) + sharing
    columns += _numbered("path_shortfall", joint.programme.width - len(columns) - len(shares))
    columns += shares
    pulp_solvers.export(joint.programme, joint.programme.costs, columns, rows, path)
