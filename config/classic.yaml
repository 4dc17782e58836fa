# The default Filters, with the priorities of early Kubernetes as the only Scores.
plugins:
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
  postFilter:
    - name: DefaultPreemption
    - name: DynamicResources
  score:
    - {name: LeastRequestedPriority, weight: 1}
    - {name: BalancedResourceAllocation, weight: 1}
    - {name: DumbSpreadingPriority, weight: 2}
    - {name: ServiceSpreadingPriority, weight: 1}
  reserve:
    - name: VolumeBinding
    - name: DynamicResources
pluginsConfig:
  - name: DumbSpreadingPriority
    config: {denominator: 10}
