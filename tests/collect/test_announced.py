"""What a policy announces is held against the arm: a sure difference is refused, and a guessed one warns."""

from dataclasses import replace

import pytest
from stand_ins import SO101

from corrnb import Refusal
from corrnb.collect import LeRobotArm
from corrnb.collect.announced import hold_against
from corrnb.robot import COMMANDED, Mount
from corrnb.settings.load import with_values
from corrnb.settings.values import Settings

ARM = LeRobotArm(SO101(), "-90:90")
FITTING = replace(replace(ARM.robot, action=COMMANDED).description, fps=10)


def changed(part, at, **values):
    columns = list(getattr(FITTING, part))
    columns[at] = replace(columns[at], **values)
    return replace(FITTING, **{part: tuple(columns)})


@pytest.mark.parametrize(
    "theirs, said",
    [
        (replace(FITTING, state=FITTING.state[1:]), "state has 5 columns"),
        (replace(FITTING, action=FITTING.action[::-1]), "in the order gripper.pos"),
        (changed("state", 0, kind="velocity"), "kind velocity"),
        (changed("state", 0, unit="radians"), "unit 'radians'"),
        (changed("action", -1, ends=(0, 1)), "--gripper-values=100,0"),
        (changed("action", 0, mode="deltas"), "are deltas"),
        (changed("action", -1, mode="next_state"), "set actions = next_state"),
        (replace(FITTING, fps=29.97), "Set fps = 30"),
        (replace(FITTING, cameras=(*FITTING.cameras, Mount("side", False))), "Give the arm those cameras"),
        (replace(FITTING, cameras=FITTING.cameras[::-1]), "with 'wrist' first"),
    ],
)
def test_a_sure_difference_is_refused(theirs, said):
    with pytest.raises(Refusal, match=said):
        hold_against(theirs.to_json(), ARM, Settings())


@pytest.mark.parametrize(
    "theirs",
    [
        changed("state", 0, kind="velocity", basis="guessed"),
        changed("state", 0, unit="radians", scale_basis="guessed"),
        changed("action", -1, ends=(41.5, 2), scale_basis="guessed"),
        changed("action", 0, mode="deltas", mode_basis="guessed"),
        changed("state", 0, name="pan"),
        changed("cameras", 0, camera="top"),
        changed("cameras", 1, on_robot=False, basis="stated"),  # The arm's side goes by the camera's name.
    ],
)
def test_a_guess_or_another_name_only_warns(theirs):
    assert len(hold_against(theirs.to_json(), ARM, Settings())) == 1


def test_what_fits_or_says_nothing_is_silent():
    fewer = replace(FITTING, cameras=FITTING.cameras[:1], fps=0)
    for announced in (FITTING.to_json(), fewer.to_json(), None, "a policy for blocks", {"robot": "so101"}):
        assert hold_against(announced, ARM, Settings()) == []


def test_the_advice_on_actions_and_units_is_right_when_followed():
    next_states = replace(ARM.robot.description, fps=10).to_json()
    assert hold_against(next_states, ARM, with_values(Settings(), {"actions": "next_state"}, "")) == []
    with pytest.raises(Refusal, match="use_degrees"):
        hold_against(FITTING.to_json(), LeRobotArm(SO101(use_degrees=False), "-90:90"), Settings())


@pytest.mark.parametrize("announced", [{"version": 2}, {"version": 1, "state": 3}])
def test_a_description_that_cannot_be_read_is_refused(announced):
    with pytest.raises(Refusal, match="cannot be read"):
        hold_against(announced, ARM, Settings())
