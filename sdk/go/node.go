package berth

import (
	"encoding/json"
	"slices"
	"strings"

	"berth.dev/berth/internal/host"
)

// With this many nodes and distinct values, one call for all texts is cheaper than one for each.
const manyNodes, manyValues = 256, 64

// Node is a node, for the length of one call. What is absent is "" or 0.
type Node struct {
	batch    *batch
	position int
}

// batch fetches each fact for all its nodes at once, when one of them is first asked.
type batch struct {
	all                            bool
	fields, labels, annotations    lazy[*column]
	allocatable, requested, others lazy[[]int64]
	counts                         lazy[[]uint32]
	names                          *column
}

type column struct {
	name  string
	ids   []uint32
	texts []string
}

func init() {
	host.NewNodes = func(count int) any { return newNodes(count, false) }
}

func newNodes(count int, all bool) []Node {
	nodes, shared := make([]Node, count), &batch{all: all}
	for i := range nodes {
		nodes[i] = Node{shared, i}
	}
	return nodes
}

// AllNodes returns every node of the cluster. What is read of them is declared as "cluster:…".
func AllNodes() []Node { return newNodes(host.Current.NodeCount(), true) }

// Name reads node:metadata.name.
func (n Node) Name() string {
	if n.batch.names == nil {
		n.batch.names = fetchColumn("metadata.name", n.batch.all)
	}
	return n.batch.names.text(n.position)
}

// Field returns a field such as "spec.taints": a string as it is, anything else as JSON.
func (n Node) Field(path string) string { return n.text(&n.batch.fields, "", path, "") }

// Label reads node:metadata.labels[key].
func (n Node) Label(key string) string { return n.text(&n.batch.labels, "metadata.labels[", key, "]") }

// HasLabel tells an empty label, such as a node's role, from a missing one.
func (n Node) HasLabel(key string) bool {
	return n.column(&n.batch.labels, "metadata.labels[", key, "]").ids[n.position] != 0
}

// Annotation reads node:metadata.annotations[key].
func (n Node) Annotation(key string) string {
	return n.text(&n.batch.annotations, "metadata.annotations[", key, "]")
}

// Allocatable reads node:allocatable.
func (n Node) Allocatable(resource string) int64 {
	return n.amount(&n.batch.allocatable, "allocatable[", resource)
}

// Requested is the sum over the node's pods. It reads node:requested.
func (n Node) Requested(resource string) int64 {
	return n.amount(&n.batch.requested, "requested[", resource)
}

// NonZeroRequested is as Requested, counting a default for containers that state no "cpu" or "memory".
func (n Node) NonZeroRequested(resource string) int64 {
	return n.Integer("nonZeroRequested[" + resource + "]")
}

// Limits is as Requested, counting each pod's limit where that is higher.
func (n Node) Limits(resource string) int64 { return n.Integer("limits[" + resource + "]") }

// LastPodAdded is when the node last got a pod, in Unix milliseconds. It reads node:lastPodAdded.
func (n Node) LastPodAdded() int64 { return n.Integer("lastPodAdded") }

// ImageBytes is the image's size if the node holds it. It reads node:imageBytes.
func (n Node) ImageBytes(image string) int64 { return n.Integer("imageBytes[" + image + "]") }

// Free is what is allocatable and not requested.
func (n Node) Free(resource string) int64 { return n.Allocatable(resource) - n.Requested(resource) }

// PodFields returns one field of each of the node's pods that has it. It reads node:pods.
func (n Node) PodFields(path string) []string {
	var rows [][]json.RawMessage
	if text := n.Field("pods:" + path); text == "" || json.Unmarshal([]byte(text), &rows) != nil {
		return nil
	}
	values := make([]string, len(rows))
	for i, row := range rows {
		if json.Unmarshal(row[0], &values[i]) != nil {
			values[i] = string(row[0])
		}
	}
	return values
}

// PodRows decodes a row of fields for each of the node's pods that has the first. It reads node:pods.
func (n Node) PodRows(fields ...string) [][]any { return n.rows("pods:", fields) }

// ObjectRows does the same for the objects that belong to the node. The index is written KIND@PATH, as
// in the declaration node:objects:KIND@PATH.
func (n Node) ObjectRows(index string, fields ...string) [][]any {
	return n.rows("objects:"+index+":", fields)
}

func (n Node) rows(prefix string, fields []string) (rows [][]any) {
	// Only an absent value is no JSON, and that has no rows.
	_ = json.Unmarshal([]byte(n.Field(prefix+strings.Join(fields, ","))), &rows)
	return rows
}

// CountPods is answered by an index. It reads node:pods.
func (n Node) CountPods(selection Selection) int {
	fetch := func(selection string) []uint32 { return host.Current.CountPods(selection, n.batch.all) }
	return int(n.batch.counts.get(selection.json, fetch)[n.position])
}

// Integer reads any column of numbers by its whole name, such as "volumes[ebs.csi.aws.com]".
func (n Node) Integer(name string) int64 {
	fetch := func(name string) []int64 { return host.Current.Integers(name, n.batch.all) }
	return n.batch.others.get(name, fetch)[n.position]
}

func (n Node) amount(known *lazy[[]int64], family, resource string) int64 {
	fetch := func(resource string) []int64 { return host.Current.Integers(family+resource+"]", n.batch.all) }
	return known.get(resource, fetch)[n.position]
}

func (n Node) column(known *lazy[*column], before, key, after string) *column {
	return known.get(key, func(key string) *column { return fetchColumn(before+key+after, n.batch.all) })
}

func fetchColumn(name string, all bool) *column {
	ids := host.Current.Values(name, all)
	texts := make([]string, slices.Max(ids)+1)
	if len(ids) >= manyNodes && len(texts) > manyValues {
		joined, start, id := host.Current.AllTexts(name), 0, 0
		for end := 0; end < len(joined) && id < len(texts); end++ {
			if joined[end] == 0 {
				texts[id] = joined[start:end]
				start, id = end+1, id+1
			}
		}
	}
	return &column{name, ids, texts}
}

func (n Node) text(known *lazy[*column], before, key, after string) string {
	return n.column(known, before, key, after).text(n.position)
}

func (c *column) text(position int) string {
	id := c.ids[position]
	if id != 0 && c.texts[id] == "" {
		c.texts[id] = host.Current.Text(c.name, id)
	}
	return c.texts[id]
}
