import pytest

from cbknn_slam_core import Config, InputError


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
