"""SLAM with a RealSense D400 camera, and its driver (realsense2_camera 4.55 or later)."""

from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import SetRemap

from cbknn_slam_ros import launching

ARGUMENTS = {
    "camera": ("true", "Start the driver too."),
    "profile": ("640x480x30", "Width, height and rate of both colour and depth."),
    "imu": ("false", "Turn on the camera's IMU (D435i, D455)."),
}


def driver(values):
    namespace = f"{values['namespace'].strip('/')}/camera".lstrip("/")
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
    file = launching.share("launch", "rs_launch.py", package="realsense2_camera")
    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(file), launch_arguments=arguments.items()
    )
    # Drivers before 4.57.6 give a D405's colour the name of a rectified image.
    color = f"/{namespace}/camera/color/image"
    one_name = SetRemap(f"{color}_rect_raw", f"{color}_raw")
    # The driver warns about every argument that it does not know, so it sees none of ours.
    return GroupAction([*launching.surroundings(values), one_name, include], forwarding=False)


def actions(values):
    drivers = [driver(values)] if launching.is_on(values, "camera") else []
    return [*drivers, *launching.slam(values, "realsense")]


def generate_launch_description():
    return launching.description(ARGUMENTS, actions)
