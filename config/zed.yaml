# zed_wrapper 5.1 or later, with publish_tf:=false, publish_map_tf:=false and publish_imu_tf:=true.
/**:
  ros__parameters:
    rgb_topic: zed/zed_node/rgb/color/rect/image
    depth_topic: zed/zed_node/depth/depth_registered
    camera_info_topic: zed/zed_node/rgb/color/rect/camera_info
    imu_topic: zed/zed_node/imu/data
    rectified: true
