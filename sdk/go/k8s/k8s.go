// Package k8s gives the pod and the nodes as the types of k8s.io/api.
//
// It is optional: run `go get k8s.io/api/core/v1` in the plugin's folder to use it. That adds some megabytes to
// the module, and decoding a whole object costs far more than reading one field.
package k8s

import (
	"encoding/json"
	"fmt"

	"berth.dev/berth"
	v1 "k8s.io/api/core/v1"
)

// Pod decodes the whole pod. For the pod being scheduled it reads "pod:", so no two pods share results.
func Pod(pod *berth.Pod) (*v1.Pod, error) {
	decoded, err := decode[v1.Pod]("a pod", pod.Field(""))
	if err == nil {
		// A nominated pod's own status lags behind the decision.
		decoded.Status.NominatedNodeName = pod.Field("status.nominatedNodeName")
	}
	return decoded, err
}

// Node decodes the whole node. It reads "node:", so each heartbeat drops the node's cached result.
func Node(node berth.Node) (*v1.Node, error) {
	return decode[v1.Node]("a node", node.Field(""))
}

// Pods decodes the node's bound and assumed pods. It reads node:pods.
func Pods(node berth.Node) ([]*v1.Pod, error) {
	texts := node.PodFields("")
	pods := make([]*v1.Pod, len(texts))
	for i, text := range texts {
		var err error
		if pods[i], err = decode[v1.Pod]("a pod", text); err != nil {
			return nil, err
		}
	}
	return pods, nil
}

func decode[T any](what, text string) (*T, error) {
	var object T
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return &object, nil
}
