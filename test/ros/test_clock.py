from types import SimpleNamespace

from cbknn_slam_ros.runtime.clock import ImageClock


def test_an_image_that_comes_before_the_first_clock_raises_no_alarm():
    now = SimpleNamespace(nanoseconds=0)
    clock = ImageClock(
        SimpleNamespace(
            get_parameter=lambda _: SimpleNamespace(value=True),
            get_clock=lambda: SimpleNamespace(now=lambda: now),
        )
    )
    clock.note_image(10_000.0)
    now.nanoseconds = 10_000 * 10**9
    assert clock.disagreement() is None
    clock.note_image(5.0)
    assert "clocks disagree" in clock.disagreement()
