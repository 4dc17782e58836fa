package berth

import (
	"encoding/json"
	"strconv"

	"berth.dev/berth/internal/host"
)

// Pod is the pod being scheduled. Each part is fetched once, and is "" or 0 if absent.
type Pod struct {
	fields, labels, annotations lazy[string]
	requests                    lazy[int64]
}

// Field returns a field such as "spec.priorityClassName": a string as it is, anything else as JSON.
func (p *Pod) Field(path string) string { return p.fields.get(path, podField) }

// Decode fills in a value from a field that is not a string. An absent field leaves it as it is.
func (p *Pod) Decode(path string, into any) error {
	if text := p.Field(path); text != "" {
		return json.Unmarshal([]byte(text), into)
	}
	return nil
}

// Name reads pod:metadata.name.
func (p *Pod) Name() string { return p.Field("metadata.name") }

// Namespace reads pod:metadata.namespace.
func (p *Pod) Namespace() string { return p.Field("metadata.namespace") }

// Label reads pod:metadata.labels[key].
func (p *Pod) Label(key string) string {
	return p.labels.get(key, func(key string) string { return podField("metadata.labels[" + key + "]") })
}

// HasLabel tells an empty label from a missing one.
func (p *Pod) HasLabel(key string) bool {
	_, found := host.Current.PodField("metadata.labels[" + key + "]")
	return found
}

// Annotation reads pod:metadata.annotations[key].
func (p *Pod) Annotation(key string) string {
	return p.annotations.get(key, func(key string) string { return podField("metadata.annotations[" + key + "]") })
}

// Request is in millicores for "cpu", and otherwise in whole units. It reads pod:requests.
func (p *Pod) Request(resource string) int64 {
	return p.requests.get(resource, func(resource string) int64 {
		amount, _ := strconv.ParseInt(podField("requests["+resource+"]"), 10, 64)
		return amount
	})
}

func podField(path string) string {
	text, _ := host.Current.PodField(path)
	return text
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
