import pytest

from wasn_spp.node_daemon.methods.default.evidence import Hunch
from wasn_spp.node_daemon.methods.default.follower import Reported

LOOSE_FIT = [0.3, 0.3, 0.6] * 10


def reported(novelties, activity=1.0, closer_db=0.0, present=True):
    """Of one known talker."""
    count = len(novelties)
    return Reported([[present]] * count, [[activity]] * count, [], [[closer_db]] * count, novelties, [])


@pytest.mark.parametrize(
    ("batches", "holds"),
    [
        pytest.param([reported(LOOSE_FIT)], True, id="speech that fits loosely"),
        pytest.param([reported([0] * 1000, activity=0), reported(LOOSE_FIT)], True, id="after a long silence"),
        pytest.param([reported([0] * 1000), reported(LOOSE_FIT)], False, id="late in a settled meeting"),
        pytest.param([reported(LOOSE_FIT), reported([0] * 100)], False, id="long ago"),
        pytest.param([reported(LOOSE_FIT, activity=0)], False, id="that no lead takes for speech"),
        pytest.param([reported(LOOSE_FIT, closer_db=-3)], False, id="that is closer to the lead"),
        pytest.param([reported(LOOSE_FIT, present=False)], False, id="while a lead is missing"),
        pytest.param([reported([0.3] * 100)], False, id="with nothing for the referee to compare"),
    ],
)
def test_when_a_hunch_holds(batches, holds):
    hunch = Hunch()
    for batch in batches:
        hunch.gather(batch)
    assert hunch.holds == holds
