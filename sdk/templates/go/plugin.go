// A Berth scheduler plugin.
package main

import "berth.dev/berth"

// Policy's exported fields are the plugin's configuration.
type Policy struct {
	// A label that a node must have.
	Require string `json:"require"`
}

func init() { berth.Register(&Policy{}) }

func main() {}

func (*Policy) Reads() []string { return []string{"pod:metadata.labels", "node:metadata.labels"} }

func (p *Policy) Filter(pod *berth.Pod, node berth.Node) error {
	if p.Require != "" && !node.HasLabel(p.Require) {
		return berth.Reject("node(s) lacked the required label")
	}
	return nil
}

func (*Policy) Score(pod *berth.Pod, node berth.Node) float64 {
	if node.Label("example.com/spot") == "true" {
		return 100
	}
	return 0
}
