package berth

import (
	"encoding/json"
	"strconv"

	"berth.dev/berth/internal/host"
)

// Pod is the pod being scheduled, a nominated pod or a possible victim. Each part is fetched once, and
// is "" or 0 if absent.
type Pod struct {
	fields, labels, annotations lazy[string]
	requests                    lazy[int64]
	isOther                     bool
	id                          uint32
	name                        string
}

func init() {
	host.NewPods = func(ids []uint32) any { return otherPods(ids) }
}

func otherPods(ids []uint32) []*Pod {
	pods := make([]*Pod, len(ids))
	for i, id := range ids {
		pods[i] = &Pod{isOther: true, id: id}
	}
	return pods
}

// Field returns a field such as "spec.priorityClassName": a string as it is, anything else as JSON.
func (p *Pod) Field(path string) string { return p.fields.get(path, p.text) }

// Decode fills in a value from a field that is not a string. An absent field leaves it as it is.
func (p *Pod) Decode(path string, into any) error {
	if text := p.Field(path); text != "" {
		return json.Unmarshal([]byte(text), into)
	}
	return nil
}

// Name reads pod:metadata.name.
func (p *Pod) Name() string {
	// A call costs far more in wasm than natively, and this one may be made for each node.
	if p.name == "" {
		p.name = p.Field("metadata.name")
	}
	return p.name
}

// Namespace reads pod:metadata.namespace.
func (p *Pod) Namespace() string { return p.Field("metadata.namespace") }

// Label reads pod:metadata.labels[key].
func (p *Pod) Label(key string) string {
	return p.labels.get(key, func(key string) string { return p.text("metadata.labels[" + key + "]") })
}

// HasLabel tells an empty label from a missing one.
func (p *Pod) HasLabel(key string) bool {
	_, found := p.fetch("metadata.labels[" + key + "]")
	return found
}

// Annotation reads pod:metadata.annotations[key].
func (p *Pod) Annotation(key string) string {
	return p.annotations.get(key, func(key string) string { return p.text("metadata.annotations[" + key + "]") })
}

// Request is in millicores for "cpu", and otherwise in whole units. It reads pod:requests.
func (p *Pod) Request(resource string) int64 {
	return p.requests.get(resource, func(resource string) int64 { return p.amount("requests[", resource) })
}

// NonZeroRequest counts a default for containers that state no "cpu" or "memory". It reads pod:nonZeroRequests.
func (p *Pod) NonZeroRequest(resource string) int64 { return p.amount("nonZeroRequests[", resource) }

// Limit is the request, or the sum of the containers' limits if that is higher. It reads pod:limits.
func (p *Pod) Limit(resource string) int64 { return p.amount("limits[", resource) }

func (p *Pod) amount(fact, resource string) int64 {
	amount, _ := strconv.ParseInt(p.Field(fact+resource+"]"), 10, 64)
	return amount
}

func (p *Pod) text(path string) string {
	text, _ := p.fetch(path)
	return text
}

func (p *Pod) fetch(path string) (string, bool) {
	if p.isOther {
		return host.Current.OtherPodField(p.id, path)
	}
	return host.Current.PodField(path)
}

// lazy holds the few things that a call asks for, so a search is faster than a map.
type lazy[T any] struct {
	keys   []string
	values []T
}

func (l *lazy[T]) get(key string, fetch func(string) T) T {
	for i, known := range l.keys {
		if known == key {
			return l.values[i]
		}
	}
	value := fetch(key)
	l.keys, l.values = append(l.keys, key), append(l.values, value)
	return value
}
