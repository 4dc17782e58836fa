// Package berth is for writing Berth scheduler plugins in Go.
//
// A plugin is a pointer to a struct whose exported fields are its configuration. It has the methods of
// any of the interfaces here, and is passed to [Register] in an init function.
//
// What PreFilter stores in unexported fields is there for the pod's Filter, Score and Reserve calls, and
// what PreScore stores for Score. Keep nothing else: Berth skips calls whose results it has cached.
package berth

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"
)

// Reader declares what a plugin reads, such as "pod:metadata.labels[team]" or "node:allocatable".
// Berth then refuses other reads, and reuses results while these stay the same.
type Reader interface {
	Reads() []string
}

// Validator refuses a configuration that has the right shape and makes no sense.
type Validator interface {
	Validate() error
}

// PreFilter runs once before a pod's Filter calls. It returns nil, [Skip], an [Only] or a [Rejection].
// Here and below, any other error is a failure of the plugin.
type PreFilter interface {
	PreFilter(pod *Pod) error
}

// Filter returns nil if the pod may run on the node, and otherwise a [Rejection].
type Filter interface {
	Filter(pod *Pod, node Node) error
}

// PreScore runs once before a pod's Score calls. It returns nil or [Skip].
type PreScore interface {
	PreScore(pod *Pod) error
}

// Score rates a node from 0 to 100, or with any finite number if the plugin has [Normalize].
type Score interface {
	Score(pod *Pod, node Node) float64
}

// FallibleScore is a [Score] that can fail.
type FallibleScore interface {
	Score(pod *Pod, node Node) (float64, error)
}

// Normalize maps the raw scores of all feasible nodes to 0 to 100, in place. See [Stretch].
type Normalize interface {
	Normalize(scores []float64)
}

// Reserve claims something on the chosen node. After a [Rejection], the next best node is tried.
// Keep no ledger: put the claim in an annotation, and read what is in use with [Node.PodFields].
type Reserve interface {
	Reserve(pod *Pod, node Node) (Reservation, error)
}

// QueueSort gives a pod its place in the queue: at most 8 numbers, compared in turn. The lowest key goes
// first, and pods with equal keys go by priority and then by time waited.
type QueueSort interface {
	QueueSort(pod *Pod) ([]float64, error)
}

// PreEnqueue returns nil, or a [Rejection] that holds the pod back until a declared read changes.
type PreEnqueue interface {
	PreEnqueue(pod *Pod) error
}

// Victims answers for each of the node's pods, which come least important first. Reading them needs node:pods.
type Victims interface {
	Victims(pod *Pod, node Node, pods []*Pod) ([]Candidate, error)
}

// Eviction says whether preemption may evict a pod.
type Eviction uint8

const (
	// ByPriority allows it if the pod's priority is lower, unless another plugin says otherwise.
	ByPriority Eviction = iota
	// Allowed allows it whatever the pod's priority, unless another plugin forbids it.
	Allowed
	// Forbidden protects the pod.
	Forbidden
)

// Candidate is what [Victims] says of one pod.
type Candidate struct {
	Eviction Eviction
	// From 0 up. The costliest pods are spared first, and the node whose victims cost least is chosen.
	Cost float64
	// When a ban on eviction ends by itself.
	RetryAt time.Time
}

// PostFilter hears that no node fits, and that preemption makes no room. It gets the nodes that this
// plugin rejected, and may ask for writes. It returns a sentence for the pod's message, or "".
type PostFilter interface {
	PostFilter(pod *Pod, rejected []Node) (string, error)
}

// PostBind hears that a pod is bound. It may ask for writes, and is called again if those fail.
type PostBind interface {
	PostBind(pod *Pod, nodeName string) error
}

// Unreserve hears that a reservation was dropped, and its annotations with it. It may ask for writes.
type Unreserve interface {
	Unreserve(pod *Pod, nodeName string)
}

// Skip makes PreFilter pass every node, and PreScore leave the pod unscored. Like filepath.SkipDir, it is no failure.
var Skip = errors.New("skip")

// Only makes PreFilter go on with only the nodes of these names.
type Only []string

func (Only) Error() string { return "only some nodes" }

// Rejection says why a pod cannot go to a node.
type Rejection struct {
	// The pod's message counts the nodes for each reason, as in "3 node(s) were too far away".
	Reason string
	// Removing pods from the node cannot help, so preemption need not try.
	Unresolvable bool
	// When to try the pod again, even if nothing has changed.
	RetryAt time.Time
}

// Transient is the RetryAt of a rejection that will end by itself, as when a volume is still being
// detached. A reservation goes on waiting through it, and preemption counts on its end.
var Transient = time.UnixMilli(math.MinInt64)

func (r Rejection) Error() string { return r.Reason }

// As lets [errors.As] find a Rejection that was returned by pointer.
func (r Rejection) As(target any) bool {
	rejection, ok := target.(*Rejection)
	if ok {
		*rejection = r
	}
	return ok
}

// Reject returns a [Rejection] with only a reason.
func Reject(reason string) error { return Rejection{Reason: reason} }

// Reservation is what must happen for the pod to be bound.
type Reservation struct {
	// Other pods' attempts see these at once, and they are stored with the binding.
	Annotations map[string]string
	Writes      []Write
	Waits       []Wait
}

// ObjectRef names a watched object. The kind is written like "v1/ConfigMap".
type ObjectRef struct {
	Kind, Namespace, Name string
}

// Write is a JSON merge patch, applied before the binding. The configuration must grant it.
type Write struct {
	Object ObjectRef
	Patch  any
}

// Wait holds the binding back. Its maps go from a field to its value, and "" stands for any value.
type Wait struct {
	Object   ObjectRef
	Until    map[string]string
	AsLongAs map[string]string
	Timeout  time.Duration
}

var registered any

// Register makes this the module's plugin. The values that it has now are the defaults.
func Register(plugin any) { registered = plugin }

// Configure fills in a plugin from JSON, as Berth does. An unknown key is an error.
func Configure(plugin any, config string) error {
	decoder := json.NewDecoder(bytes.NewBufferString(config))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(plugin); err != nil {
		return err
	}
	if validator, ok := plugin.(Validator); ok {
		return validator.Validate()
	}
	return nil
}

// Stretch makes the lowest score 0 and the highest 100. Equal scores all become 0.
func Stretch(scores []float64) {
	if len(scores) == 0 {
		return
	}
	low, span := slices.Min(scores), slices.Max(scores)-slices.Min(scores)
	if span == 0 {
		span = 1
	}
	for i, score := range scores {
		scores[i] = (score - low) / span * 100
	}
}
