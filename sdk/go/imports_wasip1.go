package berth

import (
	"maps"
	"slices"
	"strings"

	"berth.dev/berth/internal/host"
	withost "berth.dev/berth/internal/wit/berth_plugin_host"
	nodes "berth.dev/berth/internal/wit/berth_plugin_nodes"
	objects "berth.dev/berth/internal/wit/berth_plugin_objects"
	pod "berth.dev/berth/internal/wit/berth_plugin_pod"
	pods "berth.dev/berth/internal/wit/berth_plugin_pods"
	types "berth.dev/berth/internal/wit/berth_plugin_types"
	wit "go.bytecodealliance.org/pkg/wit/types"
)

type imports struct{}

func init() { host.Current = imports{} }

func scope(all bool) types.Scope {
	if all {
		return types.ScopeCluster
	}
	return types.ScopeBatch
}

func (imports) PodField(path string) (string, bool) {
	field := pod.Field(path)
	return field.SomeOr(""), field.IsSome()
}

func (imports) NodeCount() int { return int(nodes.Count()) }

func (imports) Integers(column string, all bool) []int64 { return nodes.Integers(column, scope(all)) }

func (imports) Values(column string, all bool) []uint32 { return nodes.Values(column, scope(all)) }

func (imports) Text(column string, id uint32) string { return nodes.Text(column, id) }

func (imports) AllTexts(column string) string { return nodes.AllTexts(column) }

func (imports) CountPods(selection string, all bool) []uint32 {
	return pods.Count(selection, scope(all))
}

func (imports) Terms() (terms []host.Term) {
	for _, term := range pods.TermsSelectingPod() {
		terms = append(terms, host.Term(term))
	}
	return terms
}

func (imports) Requested(selection string, resources []string) []int64 {
	return pods.Requested(selection, resources)
}

func (imports) Nominated() []uint32 { return pods.Nominated() }

func (imports) OtherPodField(id uint32, path string) (string, bool) {
	field := pods.Field(id, path)
	return field.SomeOr(""), field.IsSome()
}

func (imports) Object(kind, namespace, name string) (string, bool) {
	object := objects.Get(kind, namespace, name)
	return object.SomeOr(""), object.IsSome()
}

func (imports) FindObjects(kind string, matching map[string]string, selected string) string {
	return objects.Find(kind, pairs(matching), selected)
}

func (imports) Write(verb, kind, namespace, name, body string) {
	objects.Write(verb, kind, namespace, name, body)
}

// Log mends its text, since a WIT string that is not UTF-8 is a trap.
func (imports) Log(level host.Level, message string) {
	withost.Log(uint8(level), strings.ToValidUTF8(message, "\uFFFD"))
}

func (imports) Now() int64 { return withost.Now() }

func (imports) Random() uint64 { return withost.Random() }

func (imports) Feature(name string) bool { return withost.Feature(name) }

// pairs are sorted, so that a map's order decides nothing.
func pairs(entries map[string]string) (list []wit.Tuple2[string, string]) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, wit.Tuple2[string, string]{F0: key, F1: entries[key]})
	}
	return list
}
