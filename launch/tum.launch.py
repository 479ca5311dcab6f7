"""SLAM on a TUM RGB-D bag: one of TUM's own, or one from `cbknn-slam convert`."""

from pathlib import Path

from launch.actions import ExecuteProcess

from cbknn_slam_ros import launching

ARGUMENTS = {
    "bag": ("", "Also play this ROS 1 or ROS 2 bag, or this data set's folder."),
    "rate": ("1.0", "How fast to play it."),
}


def player(values):
    bag = Path(launching.existing(values, "bag"))
    arguments = [str(bag), "--rate", values["rate"]]
    if bag.suffix not in (".db3", ".mcap") and not (bag / "metadata.yaml").exists():
        return launching.companion(values, launching.PACKAGE, "player", arguments)
    # Without the delay and the short queue, the first second of images is lost.
    arguments += ["--delay", "5", "--read-ahead-queue-size", "30", "--disable-keyboard-controls"]
    if launching.is_on(values, "use_sim_time"):
        arguments += ["--clock", "100"]
    return ExecuteProcess(cmd=["ros2", "bag", "play", *arguments], output="screen")


def actions(values):
    return [*launching.slam(values, "tum"), *([player(values)] if values["bag"] else [])]


def generate_launch_description():
    return launching.description(ARGUMENTS, actions)
