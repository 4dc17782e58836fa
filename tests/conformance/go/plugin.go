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
	return []string{"pod:metadata", "pod:requests", "node:metadata", "node:allocatable", "node:requested", "cluster:pods", "objects:v1/ConfigMap", "time",
		"pod:spec", "pod:limits", "pod:nonZeroRequests", "node:spec.taints", "node:imageBytes", "node:lastPodAdded", "node:objects:v1/ConfigMap@data.node", "cluster:nominated"}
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
	case pod.Label("mode") == "survey":
		return survey(pod, node)
	case pod.Label("mode") == "undeclared":
		return berth.Reject(node.Field("status.nodeInfo"))
	case pool != "" && node.Label(p.Label) != pool:
		return &berth.Rejection{Reason: "wrong pool", Unresolvable: true}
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

func (p *policy) Score(pod *berth.Pod, node berth.Node) (float64, error) {
	if pod.Label("mode") == "unscorable" {
		return 0, errors.New("no score")
	}
	weight, _ := strconv.ParseFloat(p.weights.Data[node.Label(p.Label)], 64)
	return weight + float64(node.Free("cpu")), nil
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
	if ref, ok := receipt(pod); ok {
		berth.DeleteObject(ref)
	}
}

func (*policy) QueueSort(pod *berth.Pod) ([]float64, error) {
	if pod.Label("mode") == "fail" {
		return nil, errors.New("no key")
	}
	rank, _ := strconv.ParseFloat(pod.Label("rank"), 64)
	return []float64{rank}, nil
}

func (*policy) PreEnqueue(pod *berth.Pod) error {
	if pod.Label("mode") == "held" {
		return berth.Reject("held back")
	}
	return nil
}

func (*policy) Victims(_ *berth.Pod, _ berth.Node, pods []*berth.Pod) (answers []berth.Candidate, _ error) {
	evictions := map[string]berth.Eviction{"allowed": berth.Allowed, "forbidden": berth.Forbidden}
	for _, other := range pods {
		answers = append(answers, berth.Candidate{Eviction: evictions[other.Label("eviction")], Cost: float64(other.Request("cpu"))})
	}
	return answers, nil
}

func (*policy) PostFilter(pod *berth.Pod, rejected []berth.Node) (string, error) {
	ref, ok := receipt(pod)
	if !ok {
		return "", nil
	}
	berth.PatchObject(ref, nested{"data": {"stuck": "yes"}})
	return fmt.Sprint(len(rejected), " rejected"), nil
}

func (*policy) PostBind(pod *berth.Pod, node string) error {
	if ref, ok := receipt(pod); ok {
		berth.CreateObject(ref, nested{"data": {"node": node}})
		itself := berth.ObjectRef{Kind: "v1/Pod", Namespace: pod.Namespace(), Name: pod.Name()}
		berth.PatchStatus(itself, nested{"status": {"message": "seated"}})
	}
	return nil
}

type nested map[string]map[string]string

func receipt(pod *berth.Pod) (berth.ObjectRef, bool) {
	return berth.ObjectRef{Kind: ledger.Kind, Namespace: "default", Name: pod.Name()}, pod.Label("mode") == "receipt"
}
