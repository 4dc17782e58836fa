package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"berth.dev/berth"
	"berth.dev/berth/berthtest"
)

type testCase struct {
	Point, Node, Expected string
	Pod                   json.RawMessage
}

func podsOf(manifests ...json.RawMessage) (pods []berthtest.Pod) {
	for _, manifest := range manifests {
		pods = append(pods, berthtest.Pod{Fields: map[string]string{"": string(manifest)}})
	}
	return pods
}

func identify(t *testing.T, manifest json.RawMessage) berth.ObjectRef {
	var object struct{ Metadata berth.ObjectRef }
	if err := json.Unmarshal(manifest, &object); err != nil {
		t.Fatal(err)
	}
	object.Metadata.Kind = ledger.Kind
	return object.Metadata
}

func answer(cluster berthtest.Cluster, it testCase) string {
	plugin, pod := &policy{Label: "pool", Seats: 3}, podsOf(it.Pod)[0]
	var parts []string
	var numbers []float64
	var candidates []berth.Candidate
	var err error
	switch it.Point {
	case "queue-sort":
		numbers, err = cluster.QueueSort(plugin, pod)
	case "pre-enqueue":
		parts = []string{cluster.PreEnqueue(plugin, pod)}
	case "filter":
		parts = cluster.Filter(plugin, pod)
	case "score":
		numbers, err = cluster.Score(plugin, pod)
	case "victims":
		candidates, err = cluster.Victims(plugin, pod, it.Node)
	case "post-filter":
		parts = []string{""}
		parts[0], err = cluster.PostFilter(plugin, pod, it.Node)
	case "unreserve":
		cluster.Unreserve(plugin, pod, it.Node)
	default:
		err = cluster.PostBind(plugin, pod, it.Node)
	}
	for _, number := range numbers {
		parts = append(parts, fmt.Sprint(int(number)))
	}
	for _, candidate := range candidates {
		parts = append(parts, fmt.Sprint(candidate.Eviction, ":", candidate.Cost))
	}
	text := strings.Join(append(parts, berthtest.Writes()...), "; ")
	if err != nil || strings.HasPrefix(text, "failed: ") {
		return "failed"
	}
	return text
}

func TestTheStandInAnswersTheSharedCases(t *testing.T) {
	var file struct {
		Nodes []struct {
			Manifest        json.RawMessage
			Pods, Nominated []json.RawMessage
		}
		Objects    []json.RawMessage
		Cases      []testCase
		Kubernetes string
	}
	text, err := os.ReadFile("../cases.json")
	if err != nil || json.Unmarshal(text, &file) != nil || len(file.Cases) == 0 {
		t.Fatal("cannot read the cases", err)
	}
	cluster := berthtest.Cluster{Objects: map[berth.ObjectRef]any{}, Kubernetes: file.Kubernetes}
	for _, node := range file.Nodes {
		cluster.Nodes = append(cluster.Nodes, berthtest.Node{
			Name:      identify(t, node.Manifest).Name,
			Fields:    map[string]string{"": string(node.Manifest)},
			Pods:      podsOf(node.Pods...),
			Nominated: podsOf(node.Nominated...),
		})
	}
	for _, object := range file.Objects {
		cluster.Objects[identify(t, object)] = object
	}
	for _, it := range file.Cases {
		if got := answer(cluster, it); got != it.Expected {
			t.Errorf("%s gave %q, and not %q", it.Point, got, it.Expected)
		}
	}
}
