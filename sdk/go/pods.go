package berth

import (
	"encoding/json"
	"strings"

	"berth.dev/berth/internal/host"
)

// Selection picks placed pods. Make it once for each pod, in PreFilter or PreScore.
type Selection struct{ json string }

// PodAffinityTerm picks the pods that match its selector, in the namespaces that it lists or selects.
// A nil selector matches nothing, and an empty one everything.
type PodAffinityTerm struct {
	LabelSelector     *LabelSelector `json:"labelSelector"`
	Namespaces        []string       `json:"namespaces"`
	NamespaceSelector *LabelSelector `json:"namespaceSelector"`
	TopologyKey       string         `json:"topologyKey"`
}

// Select picks the pods with all these labels, in one namespace or, with "", in any.
func Select(namespace string, labels map[string]string) Selection {
	term := PodAffinityTerm{LabelSelector: &LabelSelector{MatchLabels: labels}, Namespaces: []string{namespace}}
	if namespace == "" {
		term.NamespaceSelector = &LabelSelector{}
	}
	return SelectTerms(term)
}

// SelectTerms picks the pods that match every term.
func SelectTerms(terms ...PodAffinityTerm) Selection {
	text, _ := json.Marshal(append([]PodAffinityTerm{}, terms...))
	return Selection{`{"includeTerminating":false,"terms":` + string(text) + "}"}
}

// WithTerminating also picks the pods that are being deleted.
func (s Selection) WithTerminating() Selection {
	return Selection{strings.Replace(s.json, `{"includeTerminating":false`, `{"includeTerminating":true`, 1)}
}

// Requested returns, for each resource, what the selected pods request in all. For "pods", that is
// their number. It reads cluster:pods.
func Requested(selection Selection, resources ...string) []int64 {
	return host.Current.Requested(selection.json, resources)
}

// NominatedPods returns the other pods for which preemption keeps room. Their field
// status.nominatedNodeName says where. It reads cluster:nominated.
func NominatedPods() []*Pod { return otherPods(host.Current.Nominated()) }

// PlacedTerm is an inter-pod affinity term of placed pods.
type PlacedTerm struct {
	Anti, Required bool
	// 0 for a required term.
	Weight      int32
	TopologyKey string
	// For each pod that carries the term, its node's position in [AllNodes].
	Nodes []uint32
}

// TermsSelectingPod returns the terms that select the pod being scheduled. It reads cluster:pods,
// pod:metadata.labels and pod:metadata.namespace.
func TermsSelectingPod() (terms []PlacedTerm) {
	for _, term := range host.Current.Terms() {
		terms = append(terms, PlacedTerm(term))
	}
	return terms
}
