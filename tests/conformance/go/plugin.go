package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"berth.dev/berth"
)

const seat = "metadata.annotations[example.com/seat]"

var ledger = berth.ObjectRef{Kind: "v1/ConfigMap", Namespace: "default", Name: "ledger"}

type configMap struct{ Data map[string]string }

type policy struct {
	Label    string `json:"label"`
	Seats    int    `json:"seats"`
	siblings berth.Selection
	weights  configMap
}

func init() { berth.Register(&policy{}) }

func main() {}

func (*policy) Reads() []string {
	return []string{"pod:metadata", "pod:requests", "node:metadata", "node:allocatable", "node:requested", "cluster:pods", "objects:v1/ConfigMap", "time"}
}

func (p *policy) PreFilter(pod *berth.Pod) error {
	p.siblings = berth.Select(pod.Namespace(), map[string]string{"app": pod.Label("app")})
	switch pod.Label("mode") {
	case "skip":
		return berth.Skip
	case "only":
		return berth.Only{"n1", "n2"}
	case "later":
		return berth.Rejection{Reason: "not yet, café", Unresolvable: true, RetryAt: berth.Now().Add(time.Minute)}
	case "fail":
		return errors.New("told to fail")
	}
	return nil
}

func (p *policy) Filter(pod *berth.Pod, node berth.Node) error {
	switch pool := pod.Label(p.Label); {
	case pool != "" && node.Label(p.Label) != pool:
		return berth.Rejection{Reason: "wrong pool", Unresolvable: true}
	case node.Free("cpu") < pod.Request("cpu"):
		return berth.Reject("no room")
	case node.CountPods(p.siblings) >= 2:
		return berth.Reject("crowded")
	}
	return nil
}

func (p *policy) PreScore(pod *berth.Pod) error {
	found, err := berth.FindObjects[configMap](ledger.Kind, map[string]string{"metadata.name": "weights"})
	if err != nil {
		return err
	} else if len(found) == 0 || pod.Annotation("unscored") != "" {
		return berth.Skip
	}
	p.weights = found[0]
	return nil
}

func (p *policy) Score(_ *berth.Pod, node berth.Node) float64 {
	weight, _ := strconv.ParseFloat(p.weights.Data[node.Label(p.Label)], 64)
	return weight + float64(node.Free("cpu"))
}

func (*policy) Normalize(scores []float64) { berth.Stretch(scores) }

func (p *policy) Reserve(pod *berth.Pod, node berth.Node) (berth.Reservation, error) {
	if len(node.PodFields(seat)) >= p.Seats {
		return berth.Reservation{}, berth.Reject("no seat")
	}
	taken := 0
	for _, other := range berth.AllNodes() {
		taken += len(other.PodFields(seat))
	}
	reservation := berth.Reservation{Annotations: map[string]string{"example.com/seat": fmt.Sprint(node.Name(), "/", taken)}}
	found, err := berth.GetObject[configMap](ledger)
	if found != nil && pod.Label("mode") == "ledger" {
		reservation.Writes = []berth.Write{{Object: ledger, Patch: map[string]any{"data": map[string]string{"pod": pod.Name()}}}}
		until, open := map[string]string{"data.ready": ""}, map[string]string{"data.open": "yes"}
		reservation.Waits = []berth.Wait{{Object: ledger, Until: until, AsLongAs: open, Timeout: time.Minute}}
	}
	return reservation, err
}

func (*policy) Unreserve(pod *berth.Pod, node string) {
	berth.Log.Info("unreserved " + pod.Name() + " from " + node)
	fmt.Println("printed", pod.Name())
}
