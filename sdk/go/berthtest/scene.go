package berthtest

import (
	"cmp"
	"encoding/json"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"berth.dev/berth"
	"berth.dev/berth/internal/host"
)

// scene stands in for Berth during one call.
type scene struct {
	cluster Cluster
	pod     Pod
	batch   []Node
	texts   []string
	random  rand.PCG
}

func flatten(name string, labels, annotations, fields map[string]string) map[string]string {
	flat := map[string]string{"metadata.name": name}
	for key, value := range labels {
		flat["metadata.labels["+key+"]"] = value
	}
	for key, value := range annotations {
		flat["metadata.annotations["+key+"]"] = value
	}
	maps.Copy(flat, fields)
	return flat
}

func (p Pod) flat() map[string]string {
	flat := flatten(cmp.Or(p.Name, "pod"), p.Labels, p.Annotations, p.Fields)
	flat["metadata.namespace"] = cmp.Or(p.Namespace, "default")
	for resource, amount := range p.Requests {
		flat["requests["+resource+"]"] = strconv.FormatInt(amount, 10)
	}
	return flat
}

func column[T any](s *scene, all bool, read func(Node) T) (cells []T) {
	nodes := s.batch
	if all {
		nodes = s.cluster.Nodes
	}
	for _, node := range nodes {
		cells = append(cells, read(node))
	}
	return cells
}

func marshal(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (s *scene) PodField(path string) (string, bool) {
	text, found := s.pod.flat()[path]
	return text, found
}

func (s *scene) NodeCount() int { return len(s.cluster.Nodes) }

func (s *scene) Integers(name string, all bool) []int64 {
	family, resource, _ := strings.Cut(strings.TrimSuffix(name, "]"), "[")
	return column(s, all, func(node Node) (sum int64) {
		if family == "allocatable" {
			return node.Allocatable[resource]
		} else if resource == "pods" {
			return int64(len(node.Pods))
		}
		for _, pod := range node.Pods {
			sum += pod.Requests[resource]
		}
		return sum
	})
}

func (s *scene) Values(name string, all bool) []uint32 {
	return column(s, all, func(node Node) uint32 {
		text, isSet := flatten(node.Name, node.Labels, node.Annotations, node.Fields)[name]
		if path, ok := strings.CutPrefix(name, "pods:"); ok {
			rows := [][]string{}
			for _, pod := range node.Pods {
				if value, found := pod.flat()[path]; found {
					rows = append(rows, []string{value})
				}
			}
			text, isSet = marshal(rows), len(rows) > 0
		}
		if !isSet {
			return 0
		}
		s.texts = append(s.texts, text)
		return uint32(len(s.texts))
	})
}

func (s *scene) Text(_ string, id uint32) string { return s.texts[id-1] }

func (s *scene) CountPods(selection string, all bool) []uint32 {
	var parsed struct {
		Terms [1]struct {
			LabelSelector struct{ MatchLabels map[string]string }
			Namespaces    [1]string
		}
	}
	if err := json.Unmarshal([]byte(selection), &parsed); err != nil {
		panic(err)
	}
	term := parsed.Terms[0]
	return column(s, all, func(node Node) (count uint32) {
		for _, pod := range node.Pods {
			matches := term.Namespaces[0] == "" || term.Namespaces[0] == cmp.Or(pod.Namespace, "default")
			for key, value := range term.LabelSelector.MatchLabels {
				matches = matches && pod.Labels[key] == value
			}
			if matches {
				count++
			}
		}
		return count
	})
}

func (s *scene) Object(kind, namespace, name string) (string, bool) {
	object, found := s.cluster.Objects[berth.ObjectRef{Kind: kind, Namespace: namespace, Name: name}]
	return marshal(object), found
}

func (s *scene) FindObjects(kind string, matching map[string]string) string {
	var found []string
	byName := func(a, b berth.ObjectRef) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	for _, ref := range slices.SortedFunc(maps.Keys(s.cluster.Objects), byName) {
		text, matches := marshal(s.cluster.Objects[ref]), ref.Kind == kind
		for path, value := range matching {
			own := map[string]string{"metadata.name": ref.Name, "metadata.namespace": ref.Namespace}[path]
			matches = matches && cmp.Or(own, descend(text, path)) == value
		}
		if matches {
			found = append(found, text)
		}
	}
	return "[" + strings.Join(found, ",") + "]"
}

func descend(text, path string) string {
	dotted, key, hasKey := strings.Cut(strings.TrimSuffix(path, "]"), "[")
	keys := strings.Split(dotted, ".")
	if hasKey {
		keys = append(keys, key)
	}
	for _, key := range keys {
		var members map[string]json.RawMessage
		_ = json.Unmarshal([]byte(text), &members)
		text = string(members[key])
	}
	_ = json.Unmarshal([]byte(text), &text)
	return text
}

func (s *scene) Log(_ host.Level, message string) { log.Print(message) }

func (s *scene) Now() int64 { return s.cluster.Now.UnixMilli() }

func (s *scene) Random() uint64 { return s.random.Uint64() }
