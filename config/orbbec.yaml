# orbbec_camera, with depth_registration:=true. For the IMU, also enable_accel, enable_gyro and
# enable_sync_output_accel_gyro.
/**:
  ros__parameters:
    rgb_topic: camera/color/image_raw
    depth_topic: camera/depth/image_raw
    camera_info_topic: camera/color/camera_info
    imu_topic: camera/gyro_accel/sample
