"""SLAM with a RealSense D400 camera, and its driver (realsense2_camera 4.55 or later)."""

import shlex

from launch.actions import GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import SetRemap

from cbknn_slam_ros import launching

ARGUMENTS = {
    "camera": ("true", "Start the driver too."),
    "profile": ("640x480x30", "Width, height and rate of both colour and depth."),
    "imu": ("false", "Turn on the camera's IMU (D435i, D455)."),
    "driver_arguments": ("", "For the driver's rs_launch.py, as in 'serial_no:=_123 a:=b'."),
}


def driver_arguments(values):
    pairs = [word.split(":=", 1) for word in shlex.split(values["driver_arguments"])]
    if wrong := [pair[0] for pair in pairs if len(pair) == 1]:
        raise RuntimeError(f"driver_arguments takes NAME:=VALUE, not {wrong[0]!r}")
    return dict(pairs)


def forget_arguments(context):
    """The driver warns about every argument that it does not know."""
    for name in context.launch_configurations.keys() - {"ros_remaps", "global_params"}:
        del context.launch_configurations[name]


def driver(values):
    namespace = f"{values['namespace'].rstrip('/')}/camera"
    arguments = {
        "camera_namespace": namespace,
        "align_depth.enable": "true",
        "enable_sync": "true",
        "rgb_camera.color_profile": values["profile"],
        "depth_module.color_profile": values["profile"],  # the D405 has no other sensor
        "depth_module.depth_profile": values["profile"],
    }
    if launching.is_on(values, "imu"):
        arguments |= {"enable_gyro": "true", "enable_accel": "true", "unite_imu_method": "2"}
    arguments |= driver_arguments(values)
    file = launching.share("launch", "rs_launch.py", package="realsense2_camera")
    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(file), launch_arguments=arguments.items()
    )
    # Drivers before 4.57.6 give a D405's colour the name of a rectified image.
    color = f"{namespace}/camera/color/image"
    one_name = SetRemap(f"{color}_rect_raw", f"{color}_raw")
    return GroupAction([OpaqueFunction(function=forget_arguments), one_name, include])


def actions(values):
    drivers = [driver(values)] if launching.is_on(values, "camera") else []
    return [*launching.slam(values, "realsense"), *drivers]


def generate_launch_description():
    return launching.description(ARGUMENTS, actions)
