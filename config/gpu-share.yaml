# Lets a pod ask for part of a GPU with the annotation berth.dev/gpu-share: "0.25".
plugins:
  extends: default
  filter: [{name: GpuShare}]
  reserve: [{name: GpuShare}]
pluginsConfig:
  - name: GpuShare
    config: {resource: nvidia.com/gpu}
