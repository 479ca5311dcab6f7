"""The native module, and the devices and threads that it runs on."""
