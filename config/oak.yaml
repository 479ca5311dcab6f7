# depthai_ros_driver 2.10, whose stereo depth is aligned to colour by default.
/**:
  ros__parameters:
    rgb_topic: oak/rgb/image_raw
    depth_topic: oak/stereo/image_raw
    camera_info_topic: oak/rgb/camera_info
    imu_topic: oak/imu/data
