"""SLAM in the synthetic room, or on a robot in the synthetic building. Needs no camera or data."""

from launch.actions import LogInfo

from cbknn_slam_ros import launching, nav2_launching

ARGUMENTS = {
    "robot": ("false", "A wheeled robot that obeys cmd_vel, in place of the hand-held camera."),
    "nav2": ("true", "Let Nav2 drive that robot, if it is installed."),
    **nav2_launching.ARGUMENTS,
}


def robot(values):
    values = {**values, "use_sim_time": "true"}
    wheels = launching.setting(values, "odometry") != "visual"
    options = ["-r", f"cmd_vel:={nav2_launching.base_topic(values)}", "-p", f"wheels:={wheels}"]
    base = launching.companion(values, launching.PACKAGE, "demo_robot", ["--ros-args", *options])
    started = [*launching.slam(values, "nav2"), base]
    if not launching.is_on(values, "nav2"):
        return started
    if absence := nav2_launching.absence():
        return [LogInfo(msg=f"{absence}. Until then, drive the robot on cmd_vel."), *started]
    return [*started, *nav2_launching.servers(values)]


def actions(values):
    if launching.is_on(values, "robot"):
        return robot(values)
    camera = launching.companion(values, launching.PACKAGE, "demo_camera", [])
    return [*launching.slam(values), camera]


def generate_launch_description():
    return launching.description(ARGUMENTS, actions)
