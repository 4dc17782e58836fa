package main

import (
	"slices"
	"testing"

	"berth.dev/berth/berthtest"
)

func TestItRequiresALabelAndPrefersSpotNodes(t *testing.T) {
	cluster := berthtest.Cluster{Nodes: []berthtest.Node{
		{Name: "a", Labels: map[string]string{"ssd": ""}},
		{Name: "b", Labels: map[string]string{"example.com/spot": "true"}},
	}}
	policy := &Policy{Require: "ssd"}
	if got := cluster.Filter(policy, berthtest.Pod{}); !slices.Equal(got, []string{"pass", "node(s) lacked the required label"}) {
		t.Errorf("verdicts: %q", got)
	}
	if got, err := cluster.Score(policy, berthtest.Pod{}); !slices.Equal(got, []float64{0, 100}) {
		t.Errorf("scores: %v, %v", got, err)
	}
}
