"""Models that can be read, and are refused because their scores could not be trusted."""

import pytest

import shadowcat as sc
from tests.support.tables import table


@pytest.mark.parametrize("steps", ["b0,b1,b2,b3", "d0,d3,d2,d1"])
def test_equal_graded_thresholds_are_refused_by_row(steps):
    text = f"id,model,a,{steps}\nA,GR,1.2,,-1,0,1\nB,GPC,1,0,0.3,0.3,1\nC,GR,1.2,,-1,0.3,0.3\n"
    with pytest.raises(sc.InputError, match="of the graded item C are equal") as refusal:
        sc.Model(table(text), length=1)
    assert [problem.row for problem in refusal.value.problems] == [4]
