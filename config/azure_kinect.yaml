# azure_kinect_ros_driver, with fps:=30 color_resolution:=720P depth_mode:=NFOV_UNBINNED
# imu_rate_target:=100. Its images are unrectified; the node undistorts them.
/**:
  ros__parameters:
    rgb_topic: rgb/image_raw
    depth_topic: depth_to_rgb/image_raw
    camera_info_topic: rgb/camera_info
