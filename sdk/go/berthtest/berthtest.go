// Package berthtest runs a plugin under plain `go test`. Its tests cannot be parallel.
//
// It does not check declarations; `berth plugin check` does.
package berthtest

import (
	"errors"
	"slices"
	"time"

	"berth.dev/berth"
	"berth.dev/berth/internal/host"
)

// Pod is a pod, with requests in millicores for "cpu". Fields has anything else, by path.
type Pod struct {
	Name, Namespace             string
	Labels, Annotations, Fields map[string]string
	Requests                    map[string]int64
}

// Node is a node, with the pods that are on it.
type Node struct {
	Name                        string
	Labels, Annotations, Fields map[string]string
	Allocatable                 map[string]int64
	Pods                        []Pod
}

// Cluster is what a plugin is tried on. Its objects are anything that marshals to JSON.
type Cluster struct {
	Nodes   []Node
	Objects map[berth.ObjectRef]any
	Now     time.Time
}

// Filter returns, for each node, "pass" or the reason. A failure gives "failed: " and its text.
func (c Cluster) Filter(plugin any, pod Pod) []string {
	filter, hasFilter := plugin.(berth.Filter)
	nodes := c.enter(pod, c.Nodes)
	var prepared error
	if plugin, ok := plugin.(berth.PreFilter); ok {
		prepared = plugin.PreFilter(&berth.Pod{})
	} else if !hasFilter {
		panic("the plugin has neither PreFilter nor Filter")
	}
	verdicts := make([]string, len(nodes))
	for i, node := range nodes {
		var only berth.Only
		err := prepared
		if errors.As(err, &only) && !slices.Contains(only, c.Nodes[i].Name) {
			err = berth.Reject("not named")
		} else if err == nil || only != nil {
			if err = nil; hasFilter {
				err = filter.Filter(&berth.Pod{}, node)
			}
		}
		verdicts[i] = describe(err)
	}
	return verdicts
}

func describe(err error) string {
	switch {
	case err == nil || errors.Is(err, berth.Skip):
		return "pass"
	case errors.As(err, &berth.Rejection{}):
		return err.Error()
	}
	return "failed: " + err.Error()
}

// Score returns each node's score, normalised if the plugin does that, or what PreScore returned.
func (c Cluster) Score(plugin berth.Score, pod Pod) ([]float64, error) {
	nodes := c.enter(pod, c.Nodes)
	if plugin, ok := plugin.(berth.PreScore); ok {
		if err := plugin.PreScore(&berth.Pod{}); err != nil {
			return nil, err
		}
	}
	scores := make([]float64, len(nodes))
	for i, node := range nodes {
		scores[i] = plugin.Score(&berth.Pod{}, node)
	}
	if plugin, ok := plugin.(berth.Normalize); ok {
		plugin.Normalize(scores)
	}
	return scores, nil
}

// Reserve asks for the node of this name, and places nothing.
func (c Cluster) Reserve(plugin berth.Reserve, pod Pod, node string) (berth.Reservation, error) {
	i := slices.IndexFunc(c.Nodes, func(it Node) bool { return it.Name == node })
	if i < 0 {
		return berth.Reservation{}, errors.New("there is no node " + node)
	}
	return plugin.Reserve(&berth.Pod{}, c.enter(pod, c.Nodes[i:i+1])[0])
}

// Unreserve tells the plugin that a reservation was dropped.
func (c Cluster) Unreserve(plugin berth.Unreserve, pod Pod, node string) {
	c.enter(pod, nil)
	plugin.Unreserve(&berth.Pod{}, node)
}

func (c Cluster) enter(pod Pod, batch []Node) []berth.Node {
	host.Current = &scene{cluster: c, pod: pod, batch: batch}
	return host.NewNodes(len(batch)).([]berth.Node)
}
