package berth

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Requirement is one of a selector's matchExpressions or matchFields.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

func (r Requirement) accepts(value string, isSet bool) bool {
	switch r.Operator {
	case "In":
		return isSet && slices.Contains(r.Values, value)
	case "NotIn":
		return !isSet || !slices.Contains(r.Values, value)
	case "Exists":
		return isSet
	case "DoesNotExist":
		return !isSet
	}
	number, err := strconv.ParseInt(value, 10, 64)
	bound, badBound := strconv.ParseInt(strings.Join(r.Values, " "), 10, 64)
	return err == nil && badBound == nil && (r.Operator == "Gt" && number > bound || r.Operator == "Lt" && number < bound)
}

// LabelSelector matches everything if it is empty.
type LabelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels"`
	MatchExpressions []Requirement     `json:"matchExpressions"`
}

// Matches says whether an object with these labels is selected.
func (s LabelSelector) Matches(labels map[string]string) bool {
	for key, wanted := range s.MatchLabels {
		if value, isSet := labels[key]; !isSet || value != wanted {
			return false
		}
	}
	for _, requirement := range s.MatchExpressions {
		if value, isSet := labels[requirement.Key]; !requirement.accepts(value, isSet) {
			return false
		}
	}
	return true
}

// NodeSelector matches a node if any of its terms does.
type NodeSelector struct {
	NodeSelectorTerms []NodeSelectorTerm `json:"nodeSelectorTerms"`
}

// NodeSelectorTerm matches a node if it has requirements, and the node meets them all.
type NodeSelectorTerm struct {
	MatchExpressions []Requirement `json:"matchExpressions"`
	MatchFields      []Requirement `json:"matchFields"`
}

// Matches reads node:metadata.labels and node:metadata.name.
func (s NodeSelector) Matches(node Node) bool {
	return slices.ContainsFunc(s.NodeSelectorTerms, func(term NodeSelectorTerm) bool {
		missesLabel := func(it Requirement) bool { return !it.accepts(node.Label(it.Key), node.HasLabel(it.Key)) }
		missesName := func(it Requirement) bool { return !it.accepts(node.Name(), true) }
		return len(term.MatchExpressions)+len(term.MatchFields) > 0 &&
			!slices.ContainsFunc(term.MatchExpressions, missesLabel) && !slices.ContainsFunc(term.MatchFields, missesName)
	})
}

// Taint is an item of a node's spec.taints.
type Taint struct{ Key, Value, Effect string }

// Toleration is an item of a pod's spec.tolerations, which [Pod.Decode] can fill in.
type Toleration struct{ Key, Operator, Value, Effect string }

// Taints reads node:spec.taints.
func (n Node) Taints() (taints []Taint) {
	// Berth has checked their shape, so only an absent field does not decode.
	_ = json.Unmarshal([]byte(n.Field("spec.taints")), &taints)
	return taints
}

// IsTolerated says whether any of the tolerations matches the taint.
func (t Taint) IsTolerated(tolerations []Toleration) bool {
	return slices.ContainsFunc(tolerations, func(it Toleration) bool {
		return (it.Effect == "" || it.Effect == t.Effect) && (it.Key == "" || it.Key == t.Key) && it.accepts(t.Value)
	})
}

func (t Toleration) accepts(value string) bool {
	switch t.Operator {
	case "", "Equal":
		return t.Value == value
	case "Gt", "Lt":
		isComparable := isPlainInteger(value) && isPlainInteger(t.Value) && Feature("TaintTolerationComparisonOperators")
		return isComparable && Requirement{Operator: t.Operator, Values: []string{t.Value}}.accepts(value, true)
	}
	return t.Operator == "Exists"
}

func isPlainInteger(text string) bool {
	number, err := strconv.ParseInt(text, 10, 64)
	return err == nil && strconv.FormatInt(number, 10) == text
}

// Repels says whether the taint keeps off a pod with these tolerations, as opposed to discouraging it.
func (t Taint) Repels(tolerations []Toleration) bool {
	return t.Effect != "PreferNoSchedule" && !t.IsTolerated(tolerations)
}

var quantityForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$`)
})

// ParseQuantity reads an amount such as "500m", "1.5Gi" or "2e3". It refuses a negative one.
func ParseQuantity(text string) (float64, bool) {
	parts := quantityForm().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, false
	}
	number, binary, decimal, exponent := parts[1], parts[2], parts[3], parts[4]
	if decimal != "" {
		exponent = strconv.Itoa(3*strings.Index("num kMGTPE", decimal) - 9)
	}
	if exponent != "" {
		number += "e" + exponent
	}
	value, err := strconv.ParseFloat(number, 64)
	if binary != "" {
		value = math.Ldexp(value, 10*strings.Index(" KMGTPE", binary))
	}
	return value, err == nil && !math.IsInf(value, 0)
}
