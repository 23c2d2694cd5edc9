"""Where the files that --set names are looked for."""

from pathlib import Path

import pandas as pd


def test_a_file_is_sought_beside_the_model_and_then_in_the_working_folder(run):
    Path("mine").mkdir()
    Path("mine/model.toml").write_text("length = 1\npool.items = 'items.csv'\n")
    Path("mine/items.csv").write_text("id,b\nA,0\nB,1\n")
    Path("items.csv").write_text("id,b\nC,0\n")
    pd.DataFrame({"id": ["D", "E", "F"], "b": 0.5}).to_excel("more.xlsx", sheet_name="New")
    assert "2 items" in run("check", "mine", "--set", "pool.items=items.csv")
    both = "pool.items=['items.csv', 'more.xlsx#New']"
    assert "5 items" in run("check", "mine/model.toml", "--set", both)
    assert "no such file" in run("check", "mine", "--set", "pool.items=absent.csv", status=2)
