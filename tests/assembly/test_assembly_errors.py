"""Batches that cannot be assembled, and settings that are refused."""

import pytest

import shadowcat
from shadowcat import InfeasibleError, InputError
from tests.support import small_batches as small


def test_science_cannot_give_two_disjoint_forms(peer):
    with pytest.raises(InfeasibleError, match=r"(?s)C7.*C18.*C19.*max_item_use.*SC00421") as caught:
        shadowcat.load(peer / "testdesign/science", {"assembly.forms": 2}).assemble(seed=1)
    assert "C34" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"forms": 2, "use_every_item": True}, "cannot hold all 10 items.*room for 6"),
        ({"forms": 40, "max_overlap": 0}, "max_item_use"),
        ({"forms": 3, "max_overlap": 1, "length": 6}, "max_overlap = 1.*\n.*at least 3"),
        ({"anchors": ["I1", "I2", "I3", "I4"]}, "assembly.anchors"),
        ({"forms": 3, "reference": ["I1", "I2"]}, "assembly.reference"),
    ],
)
def test_conflicts_name_the_setting(settings, words):
    with pytest.raises(InfeasibleError, match=words):
        small.model(small.pool(0), **settings).assemble(seed=1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"objective": "target"}, "needs assembly.target"),
        ({"objective": "targte"}, "write 'target'"),
        ({"target": [1, 2]}, "at which abilities"),
        ({"target": [1, 2], "theta": [0]}, "has 2 numbers, and assembly.theta has 1"),
        ({"objective": "maximin", "theta": [0, 1], "target": [1, 0]}, "give numbers from"),
        ({"theta": [[0, 1]]}, "pool has 1 dimension"),
        ({"theta": []}, "assembly.theta cannot be"),
        ({"weights": -1}, "give numbers from"),
        ({"attribute": "seconds"}, "what to do with it"),
        ({"attribute": "secs", "objective": "minimise"}, "SECONDS"),
        ({"attribute": "area", "objective": "minimise"}, "holds text"),
        ({"attribute": "seconds", "objective": "maximin"}, "no use for assembly.attribute"),
        ({"anchors": ["I77"]}, "assembly.anchors: the pool has no item 'I77'"),
        ({"objective": "c-optimal"}, "needs selection.weights"),
        ({"forms": 501}, "less than or equal to 500"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        small.model(small.pool(0), **settings).assemble()
