package berthtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"log"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"berth.dev/berth/internal/host"
)

// The Berth that wrote this copy of the SDK.
const program = "{{berth}}"

// scene passes the reads of one call to Berth, with the test's cluster.
type scene struct {
	request map[string]any
	now     int64
	texts   []string
	writes  []string
	random  rand.PCG
}

// refusal is the panic that ends a call which Berth would end with a failure.
type refusal struct{ error }

func flatten(name string, labels, annotations, fields map[string]string) map[string]string {
	flat := map[string]string{}
	if name != "" {
		flat["metadata.name"] = name
	}
	for key, value := range labels {
		flat["metadata.labels["+key+"]"] = value
	}
	for key, value := range annotations {
		flat["metadata.annotations["+key+"]"] = value
	}
	maps.Copy(flat, fields)
	return flat
}

func addAmounts(flat map[string]string, family string, amounts map[string]int64) map[string]string {
	for resource, amount := range amounts {
		flat[family+"["+resource+"]"] = strconv.FormatInt(amount, 10)
	}
	return flat
}

func (p Pod) flat() map[string]string {
	flat := flatten(p.Name, p.Labels, p.Annotations, p.Fields)
	if p.Namespace != "" {
		flat["metadata.namespace"] = p.Namespace
	}
	return addAmounts(flat, "requests", p.Requests)
}

func flattenAll(pods []Pod) (flat []map[string]string) {
	for _, pod := range pods {
		flat = append(flat, pod.flat())
	}
	return flat
}

func newScene(c Cluster, point string, declared []string, pod Pod, batch []int) *scene {
	var nodes, objects []any
	for _, node := range c.Nodes {
		fields := addAmounts(flatten(node.Name, node.Labels, node.Annotations, node.Fields), "allocatable", node.Allocatable)
		nodes = append(nodes, map[string]any{"fields": fields, "pods": flattenAll(node.Pods), "nominated": flattenAll(node.Nominated)})
	}
	for ref, object := range c.Objects {
		fields := map[string]string{"": marshal(object), "metadata.namespace": ref.Namespace, "metadata.name": ref.Name}
		objects = append(objects, []any{ref.Kind, fields})
	}
	request := map[string]any{"point": point, "declared": declared, "pod": pod.flat(), "nodes": nodes, "objects": objects, "batch": batch}
	request["kubernetes"] = cmp.Or(c.Kubernetes, "1.34")
	return &scene{request: request, now: c.Now.UnixMilli()}
}

func marshal(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func ask[T any](s *scene, question string, arguments ...any) (answer T) {
	var complaint bytes.Buffer
	command := exec.Command(program, "plugin", "answer")
	command.Stdin = strings.NewReader(marshal([]any{s.request, map[string]any{question: append([]any{}, arguments...)}}))
	command.Stderr = &complaint
	text, err := command.Output()
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		panic(refusal{errors.New(cmp.Or(strings.TrimSpace(complaint.String()), err.Error()+"; run `berth plugin sdk .`"))})
	}
	return answer
}

func found(text *string) (string, bool) {
	if text == nil {
		return "", false
	}
	return *text, true
}

func (s *scene) PodField(path string) (string, bool) {
	return found(ask[*string](s, "pod-field", path))
}

func (s *scene) NodeCount() int { return ask[int](s, "node-count") }

func (s *scene) Integers(name string, all bool) []int64 {
	return ask[[]int64](s, "integers", name, all)
}

func (s *scene) Values(name string, all bool) (ids []uint32) {
	for _, text := range ask[[]*string](s, "texts", name, all) {
		if text == nil {
			ids = append(ids, 0)
		} else {
			s.texts = append(s.texts, *text)
			ids = append(ids, uint32(len(s.texts)))
		}
	}
	return ids
}

func (s *scene) Text(_ string, id uint32) string { return s.texts[id-1] }

func (s *scene) AllTexts(string) string { return "" }

func (s *scene) CountPods(selection string, all bool) []uint32 {
	return ask[[]uint32](s, "count-pods", selection, all)
}

func (s *scene) Terms() []host.Term { return ask[[]host.Term](s, "terms") }

func (s *scene) Requested(selection string, resources []string) []int64 {
	return ask[[]int64](s, "requested", selection, append([]string{}, resources...))
}

func (s *scene) Nominated() []uint32 { return ask[[]uint32](s, "nominated") }

func (s *scene) OtherPodField(id uint32, path string) (string, bool) {
	return found(ask[*string](s, "other-pod-field", id, path))
}

func (s *scene) Object(kind, namespace, name string) (string, bool) {
	return found(ask[*string](s, "object", kind, namespace, name))
}

func (s *scene) FindObjects(kind string, matching map[string]string, selected string) string {
	pairs := [][2]string{}
	for _, path := range slices.Sorted(maps.Keys(matching)) {
		pairs = append(pairs, [2]string{path, matching[path]})
	}
	return ask[string](s, "find-objects", kind, pairs, selected)
}

func (s *scene) Write(verb, kind, namespace, name, body string) {
	ask[any](s, "write", verb, kind, namespace, name, body)
	s.writes = append(s.writes, strings.TrimSpace(verb+" "+kind+" "+namespace+"/"+name+" "+body))
}

func (s *scene) Log(_ host.Level, message string) { log.Print(message) }

func (s *scene) Now() int64 {
	ask[any](s, "now")
	return s.now
}

func (s *scene) Random() uint64 {
	ask[any](s, "random")
	return s.random.Uint64()
}

func (s *scene) Feature(name string) bool { return ask[bool](s, "feature", name) }
