"""Generated models that release 0.1 read otherwise than today's reader does, or that it refuses.

Run with that release, `python tests/support/earlier_models.py FILE` records their stored files and
what it took them to mean. Never rewrite `stored_models.json` with a later one.
"""

import json
import sys
from pathlib import Path

import numpy as np

from shadowcat.model.core import Model
from shadowcat.model.sources import Sources

ROWS = "A,{0}1.2,0.5{1}\nB,{0}0.8,1.5{1}\nC,{0}1.9,0.3{1}\nD,{0}0.6,0.9{1}\n"
ABOUT = """\
id,b,stid,status,code,flag,part
A,0,p,retired,1|A,T,2
B,1,p,Retired,1|B,F,2
C,-1,q,in use,2|A,T,1
D,0.5,,in\u00a0use,2|B,F,1
"""
RULES = """\
TYPE,WHAT,CONDITION,LB,UB,ONOFF
Exclude,Item,STATUS == 'retired',,,No
Number,Item,CODE,0,2,
Number,Item,"grepl(' use', STATUS)",0,2,
Number,Item,FLAG == TRUE | PART == 1,0,2,
"""
MODELS = {
    "plain": {"items": "id,a,b\n" + ROWS.format("", "")},
    "swapped": {"items": "id,model,difficulty,discrimination\n" + ROWS.format("2PL,", "")},
    "counted as a step": {"items": "id,model,a,CB1,NCAT\n" + ROWS.format("GR,", ",2")},
    "slope dropped": {"items": "id,IRT_a,b,D-Constant\n" + ROWS.format("", ",1.7")},
    "ids invented": {"items": "X,a1,d\n" + ROWS.format("", "")},
    "error as a dimension": {"items": "id,a_verbal,a_se,d\n" + ROWS.format("", ",0.1")},
    "mirt's without d0": {"items": "id,model,a,d1,d2\n" + ROWS.format("GPC,", ",0")},
    "offsets passed over": {"items": "id,a,b,tau1\n" + ROWS.format("", ",-0.4")},
    "d in two ways": {"items": "id,a,b,d,se_d\nA,1,0.5,0.9,0.01\nB,1,,0.9,0.2\n"},
    "another scale": {"items": "id,a,b\nA,0.01,500\nB,0.02,450\nC,0.01,600\n"},
    "all slopes negative": {"items": "id,a1,a2,d\nA,-1,0,0\nB,1,1,0\nC,0,1,1\n"},
    "errors by position": {
        "items": "code,MODEL,PAR1,PAR2\n" + ROWS.format("2PL,", ""),
        "standard_errors": "w,x,y,z\n" + ROWS.format("2PL,", ""),
    },
    "rules": {"items": ABOUT, "blueprint": RULES},
    "orders": {
        "items": ABOUT,
        "stimuli": "stid,part\np,2\nq,3\n",
        "blueprint": "TYPE,WHAT,CONDITION\nOrder,Passage,PART\n",
    },
    "field test": {
        "items": "id,a,b\n" + ROWS.format("", ""),
        "field_test": "code,step1,step2,max_score\nN1,0.5,1.5,1\nN2,0.5,1.5,3\nN3,0.5,1.5,1\n",
    },
}


def files_of(tables):
    lines = {key: f'{key} = "{key}.csv"\n' for key in tables}
    trial = '[field_test]\nitems = "field_test.csv"\n' * bool(lines.pop("field_test", ""))
    top = 'name = "t"\nlength = 2\n' + lines.pop("blueprint", "")
    text = f"{top}[pool]\n{''.join(lines.values())}{trial}"
    return {"model.toml": text} | {f"{key}.csv": table for key, table in tables.items()}


def meaning(model):
    bank = model.pool.bank
    blueprint = model.blueprint
    parameters = np.column_stack([bank.kinds, bank.slopes, bank.intercepts, bank.lower, bank.upper])
    errors = bank.error_covariance if bank.errors is not None else np.zeros(0)
    rows = [row for clause in blueprint.clauses for row in clause.rows()]
    return {
        "ids": list(model.design.columns.ids),
        "dimensions": list(model.pool.dimensions),
        "top scores": model.design.top_scores,
        "parameters": repr(parameters.tolist()),
        "errors": (errors.round(6) + 0).ravel().tolist(),
        "rules": [f"{row.columns} {row.values} {row.lower} {row.upper}" for row in rows],
        "passages": blueprint.columns.passage_of.tolist(),
        "order": blueprint.ranks.tolist(),
    }


if __name__ == "__main__":
    lines = []
    for name, tables in MODELS.items():
        model = Model.of(Sources.from_files(files_of(tables)))
        record = {"files": model.sources.files(), "meaning": meaning(model)}
        lines.append(f"{json.dumps(name)}: {json.dumps(record)}")
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
