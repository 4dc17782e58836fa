// Package berthtest runs a plugin under plain `go test`. Its tests cannot be parallel.
//
// Berth itself answers the plugin's reads, so one that is not declared is a failure here too.
package berthtest

import (
	"errors"
	"slices"
	"time"

	"berth.dev/berth"
	"berth.dev/berth/internal/host"
)

// Pod is a pod, with requests in millicores for "cpu". Fields has anything else by path, and a whole
// manifest under "".
type Pod struct {
	Name, Namespace             string
	Labels, Annotations, Fields map[string]string
	Requests                    map[string]int64
}

// Node is a node, with the pods that are on it and those that are nominated to it.
type Node struct {
	Name                        string
	Labels, Annotations, Fields map[string]string
	Allocatable                 map[string]int64
	Pods, Nominated             []Pod
}

// Cluster is what a plugin is tried on. Its objects are anything that marshals to JSON.
// No call places a pod or changes an object.
type Cluster struct {
	Nodes   []Node
	Objects map[berth.ObjectRef]any
	Now     time.Time
	// Kubernetes is the version to decide as, such as "1.37". Without one it is 1.34.
	Kubernetes string
}

// Writes returns what the last call asked for, each as "VERB KIND NAMESPACE/NAME BODY".
func Writes() []string { return host.Current.(*scene).writes }

// QueueSort returns the pod's key.
func (c Cluster) QueueSort(plugin berth.QueueSort, pod Pod) (key []float64, err error) {
	defer catch(&err)
	c.enter(plugin, "queue-sort", pod, nil)
	return plugin.QueueSort(&berth.Pod{})
}

// PreEnqueue returns "pass", or why the pod is held back. A failure gives "failed: " and its text.
func (c Cluster) PreEnqueue(plugin berth.PreEnqueue, pod Pod) string {
	c.enter(plugin, "pre-enqueue", pod, nil)
	return describe(try(func() error { return plugin.PreEnqueue(&berth.Pod{}) }))
}

// Filter returns, for each node, "pass" or the reason. A failure gives "failed: " and its text.
func (c Cluster) Filter(plugin any, pod Pod) []string {
	filter, hasFilter := plugin.(berth.Filter)
	if _, hasPreFilter := plugin.(berth.PreFilter); !hasPreFilter && !hasFilter {
		panic("the plugin has neither PreFilter nor Filter")
	}
	prepared := c.preFilter(plugin, pod)
	var only berth.Only
	hasOnly := errors.As(prepared, &only)
	if hasOnly {
		prepared = nil
	}
	view, verdicts := &berth.Pod{}, make([]string, len(c.Nodes))
	for i, node := range c.enter(plugin, "filter", pod, c.everyNode()) {
		err := prepared
		if hasOnly && !slices.Contains(only, c.Nodes[i].Name) {
			err = berth.Reject("not named")
		} else if err == nil && hasFilter {
			err = try(func() error { return filter.Filter(view, node) })
		}
		if errors.Is(prepared, berth.Skip) {
			err = nil
		}
		verdicts[i] = describe(err)
	}
	return verdicts
}

// Score returns each node's score, normalised if the plugin does that, or the plugin's error.
// The plugin is a [berth.Score] or a [berth.FallibleScore].
func (c Cluster) Score(plugin any, pod Pod) (scores []float64, err error) {
	defer catch(&err)
	c.restoreCycleState(plugin, pod)
	view, nodes := &berth.Pod{}, c.enter(plugin, "score", pod, c.everyNode())
	if plugin, ok := plugin.(berth.PreScore); ok {
		if err := plugin.PreScore(view); err != nil {
			return nil, err
		}
	}
	scores = make([]float64, len(nodes))
	for i, node := range nodes {
		if plain, ok := plugin.(berth.Score); ok {
			scores[i] = plain.Score(view, node)
		} else if scores[i], err = plugin.(berth.FallibleScore).Score(view, node); err != nil {
			return nil, err
		}
	}
	if plugin, ok := plugin.(berth.Normalize); ok {
		plugin.Normalize(scores)
	}
	if slices.ContainsFunc(scores, func(score float64) bool { return !(score >= 0 && score <= 100) }) {
		return nil, errors.New("a score must be from 0 to 100")
	}
	return scores, nil
}

// Victims returns an answer for each of the node's Pods, in the order of that list.
func (c Cluster) Victims(plugin berth.Victims, pod Pod, node string) (answers []berth.Candidate, err error) {
	defer catch(&err)
	c.restoreCycleState(plugin, pod)
	nodes := c.enter(plugin, "victims", pod, c.named(node))
	positions := ask[[]int](host.Current.(*scene), "victims")
	ids := make([]uint32, len(positions))
	for i := range ids {
		ids[i] = uint32(i)
	}
	given, err := plugin.Victims(&berth.Pod{}, nodes[0], host.NewPods(ids).([]*berth.Pod))
	if err != nil {
		return nil, err
	} else if len(given) != len(ids) {
		return nil, errors.New("it must answer for each pod")
	}
	answers = make([]berth.Candidate, len(given))
	for i, position := range positions {
		answers[position] = given[i]
	}
	return answers, nil
}

// PostFilter takes the names of the nodes that the plugin's own Filter has rejected.
func (c Cluster) PostFilter(plugin berth.PostFilter, pod Pod, rejected ...string) (message string, err error) {
	defer catch(&err)
	c.restoreCycleState(plugin, pod)
	return plugin.PostFilter(&berth.Pod{}, c.enter(plugin, "post-filter", pod, c.named(rejected...)))
}

// Reserve asks for the node of this name.
func (c Cluster) Reserve(plugin berth.Reserve, pod Pod, node string) (reservation berth.Reservation, err error) {
	defer catch(&err)
	c.restoreCycleState(plugin, pod)
	return plugin.Reserve(&berth.Pod{}, c.enter(plugin, "reserve", pod, c.named(node))[0])
}

// Unreserve tells the plugin that a reservation was dropped. A failure is a panic.
func (c Cluster) Unreserve(plugin berth.Unreserve, pod Pod, node string) {
	c.enter(plugin, "unreserve", pod, nil)
	plugin.Unreserve(&berth.Pod{}, node)
}

// PostBind tells the plugin that the pod is bound.
func (c Cluster) PostBind(plugin berth.PostBind, pod Pod, node string) error {
	c.enter(plugin, "post-bind", pod, nil)
	return try(func() error { return plugin.PostBind(&berth.Pod{}, node) })
}

func describe(err error) string {
	switch {
	case err == nil:
		return "pass"
	case errors.As(err, &berth.Rejection{}):
		return err.Error()
	}
	return "failed: " + err.Error()
}

func (c Cluster) preFilter(plugin any, pod Pod) error {
	preFilter, ok := plugin.(berth.PreFilter)
	if !ok {
		return nil
	}
	c.enter(plugin, "pre-filter", pod, nil)
	return try(func() error { return preFilter.PreFilter(&berth.Pod{}) })
}

// restoreCycleState runs PreFilter, as Berth does before the points that may rely on it.
func (c Cluster) restoreCycleState(plugin any, pod Pod) {
	err := c.preFilter(plugin, pod)
	isAnswer := errors.Is(err, berth.Skip) || errors.As(err, &berth.Only{}) || errors.As(err, &berth.Rejection{})
	if err != nil && !isAnswer {
		panic(refusal{err})
	}
}

func (c Cluster) everyNode() (batch []int) {
	for i := range c.Nodes {
		batch = append(batch, i)
	}
	return batch
}

func (c Cluster) named(names ...string) (batch []int) {
	for _, name := range names {
		i := slices.IndexFunc(c.Nodes, func(it Node) bool { return it.Name == name })
		if i < 0 {
			panic(refusal{errors.New("there is no node " + name)})
		}
		batch = append(batch, i)
	}
	slices.Sort(batch)
	return batch
}

func (c Cluster) enter(plugin any, point string, pod Pod, batch []int) []berth.Node {
	var declared []string
	if reader, ok := plugin.(berth.Reader); ok {
		declared = reader.Reads()
	}
	host.Current = newScene(c, point, declared, pod, batch)
	return host.NewNodes(len(batch)).([]berth.Node)
}

func try(call func() error) (err error) {
	defer catch(&err)
	return call()
}

// catch is deferred, and turns Berth's refusal of a read into the call's error.
func catch(err *error) {
	switch value := recover().(type) {
	case nil:
	case refusal:
		*err = value.error
	default:
		panic(value)
	}
}
