// Prefers nodes that are about to get emptier, and avoids those on which preemption keeps room.
package main

import (
	"berth.dev/berth"
	"berth.dev/berth/k8s"
)

// PodState counts a node's terminating pods, less its nominated ones.
type PodState struct {
	nominated map[string]int
}

func init() { berth.Register(&PodState{}) }

func main() {}

func (*PodState) Reads() []string {
	return []string{"node:metadata.name", "node:pods", "cluster:nominated"}
}

// PreScore can afford whole v1.Pods, because few pods are nominated.
func (s *PodState) PreScore(*berth.Pod) error {
	s.nominated = map[string]int{}
	for _, other := range berth.NominatedPods() {
		pod, err := k8s.Pod(other)
		if err != nil {
			return err
		}
		s.nominated[pod.Status.NominatedNodeName]++
	}
	return nil
}

func (s *PodState) Score(_ *berth.Pod, node berth.Node) float64 {
	return float64(len(node.PodFields("metadata.deletionTimestamp")) - s.nominated[node.Name()])
}

func (*PodState) Normalize(scores []float64) { berth.Stretch(scores) }
