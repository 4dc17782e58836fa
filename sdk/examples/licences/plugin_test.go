package main

import (
	"testing"

	"berth.dev/berth/berthtest"
)

func TestAPodGetsTheFirstFreeSeatUntilNoneIsLeft(t *testing.T) {
	holder := berthtest.Pod{Annotations: map[string]string{granted: "solver/1"}}
	cluster := berthtest.Cluster{Nodes: []berthtest.Node{{Name: "a"}, {Name: "b", Pods: []berthtest.Pod{holder}}}}
	pod := berthtest.Pod{Labels: map[string]string{wanted: "solver"}}

	got, err := cluster.Reserve(&Licences{Seats: map[string]int{"solver": 2}}, pod, "a")
	if got.Annotations[granted] != "solver/2" {
		t.Errorf("with two seats: %v, %v", got, err)
	}
	verdicts := cluster.Filter(&Licences{Seats: map[string]int{"solver": 1}}, pod)
	if verdicts[0] != "no licence for solver is free" {
		t.Errorf("with one seat: %q", verdicts)
	}
}
