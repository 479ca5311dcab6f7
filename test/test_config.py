import pytest

from cbknn_slam_core import Config, InputError
from cbknn_slam_ros.control.settings import resolve


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"smoothing.colour": False}, "nearest is 'smoothing.color'"),
        ({"smoothing": {"k0": 99}}, "smoothing.k0=99"),
        ({"depth.min": 7}, "less than depth.max"),
        ({"depth.max": "nan"}, "depth.max"),
    ],
)
def test_a_bad_setting_is_refused_by_name(changes, cause):
    with pytest.raises(InputError, match=cause):
        Config().updated(changes)


@pytest.mark.parametrize("schedule", ["live", "lockstep"])
def test_the_node_trains_each_keyframe_under_either_schedule(schedule):
    assert resolve({"schedule": schedule})[1].suited_to("cpu").mapping.steps == 2
