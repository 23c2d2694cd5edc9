"""The joint model of a batch, for another solver."""

import os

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


def export_batch(batch: Batch, path: str | os.PathLike[str]) -> None:
    if not batch.objective.is_linear:
        raise InputError(
            "the A, D and c criteria are not linear, so no .lp or .mps file can hold them",
            "leave out --export, or use --solver, which adds tangents until they are enough",
        )
    joint = JointModel.whole(batch)
    ids = batch.blueprint.columns.ids
    pairs = [f"forms{one + 1}_{other + 1}" for one, other in joint.pairs]

    def in_each_form(names: list[str]) -> list[str]:
        return [f"form{at + 1}_{name}" for at in range(batch.forms) for name in names]

    def in_each_pair(word: str) -> list[str]:
        return [f"{pair}_{word}_{ids[at]}" for pair in pairs for at in joint.shareable]

    own = pulp_solvers.column_names(batch.blueprint, batch.programme)
    columns = in_each_form(own[: len(ids)]) + in_each_form(own[len(ids) :])
    columns += ["loss", *in_each_pair("share")]
    cuts = [f"loss_{at + 1}" for at in range(len(batch.objective.cuts()[1]))]
    rows = in_each_form(pulp_solvers.row_names(batch.blueprint, batch.programme) + cuts)
    rows += [f"use_{ids[at]}" for at in joint.limited]
    rows += in_each_pair("both") + [f"{pair}_overlap" for pair in pairs]
    pulp_solvers.export(joint.programme, joint.programme.costs, columns, rows, path)
