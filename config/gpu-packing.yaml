# Packs whole and shared GPUs tightly: the default Filters, with GpuPacking as the only Score.
plugins:
  preEnqueue:
    - name: DynamicResources
  filter:
    - name: NodeUnschedulable
    - name: NodeName
    - name: TaintToleration
    - name: NodeAffinity
    - name: NodePorts
    - name: NodeResourcesFit
    - name: VolumeRestrictions
    - name: NodeVolumeLimits
    - name: VolumeBinding
    - name: VolumeZone
    - name: PodTopologySpread
    - name: InterPodAffinity
    - name: DynamicResources
    - name: NodeDeclaredFeatures
    - name: GpuShare
  postFilter:
    - name: DefaultPreemption
    - name: DynamicResources
  score:
    - name: GpuPacking
  reserve:
    - name: VolumeBinding
    - name: DynamicResources
    - name: GpuShare
    # After GpuShare, so that its choice of device counts.
    - name: GpuPacking
