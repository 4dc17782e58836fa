// The SDK's stand-in for Berth must answer as Berth does.
package main

import (
	"errors"
	"slices"
	"testing"

	"berth.dev/berth"
	"berth.dev/berth/berthtest"
)

func TestTheStandInServesEveryExtensionPoint(t *testing.T) {
	seated := berthtest.Pod{Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"example.com/seat": "x"}, Requests: map[string]int64{"cpu": 1}}
	room := map[string]int64{"cpu": 10}
	cluster := berthtest.Cluster{
		Nodes: []berthtest.Node{
			{Name: "n0", Allocatable: room, Labels: map[string]string{"pool": "a"}},
			{Name: "n1", Allocatable: room, Pods: []berthtest.Pod{seated, seated}},
			{Name: "n2"},
		},
		Objects: map[berth.ObjectRef]any{{Kind: ledger.Kind, Name: "weights"}: configMap{map[string]string{"a": "10"}}},
	}
	plugin := &policy{}
	if berth.Configure(plugin, `{"seat": 2}`) == nil || berth.Configure(plugin, `{"label": "pool", "seats": 2}`) != nil {
		t.Fatal("the configuration is not checked")
	}
	only := berthtest.Pod{Labels: map[string]string{"app": "web", "mode": "only"}, Requests: seated.Requests}
	if got := cluster.Filter(plugin, only); !slices.Equal(got, []string{"not named", "crowded", "no room"}) {
		t.Errorf("verdicts: %q", got)
	}
	if got, err := cluster.Score(plugin, only); !slices.Equal(got, []float64{100, 40, 0}) {
		t.Errorf("scores: %v, %v", got, err)
	}
	if got, _ := cluster.Reserve(plugin, only, "n0"); got.Annotations["example.com/seat"] != "n0/2" {
		t.Errorf("reservation: %v", got)
	}
	if _, err := cluster.Reserve(plugin, only, "n1"); !errors.Is(err, berth.Reject("no seat")) {
		t.Errorf("refusal: %v", err)
	}
}
