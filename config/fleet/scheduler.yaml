# A scheduler for two clusters. It asks half of them for 4% of their nodes, and more if nothing fits.
operatingMode: multiCluster
submitPodListenOn: ["127.0.0.1:8080"]
remoteClusters:
  cloud: {baseUri: "http://127.0.0.1:8081"}
  edge: {baseUri: "http://127.0.0.1:8082"}
nodesToSampleBp: 400
plugins:
  filter: [{name: ResourcesFit}]
  score: [{name: ResourcesFit}]
pluginsConfig:
  - name: RemoteNodesSampler
    config: {samplingStrategy: random, percentageOfClustersToSample: 50}
