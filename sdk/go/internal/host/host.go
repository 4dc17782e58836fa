// Package host is what a plugin reads from: Berth in wasm, and a stand-in in tests.
package host

// Level is a log level, numbered as in the WIT.
type Level uint8

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Term is an affinity term of placed pods, as the WIT has it.
type Term struct {
	Anti, Required bool
	Weight         int32
	TopologyKey    string
	Nodes          []uint32
}

// Host answers about the nodes of the current call or, with all set, about every node.
type Host interface {
	PodField(path string) (string, bool)
	NodeCount() int
	Integers(column string, all bool) []int64
	Values(column string, all bool) []uint32
	Text(column string, id uint32) string
	AllTexts(column string) string
	CountPods(selection string, all bool) []uint32
	Terms() []Term
	Requested(selection string, resources []string) []int64
	Nominated() []uint32
	OtherPodField(id uint32, path string) (string, bool)
	Object(kind, namespace, name string) (string, bool)
	FindObjects(kind string, matching map[string]string, selected string) string
	Write(verb, kind, namespace, name, body string)
	Log(level Level, message string)
	Now() int64
	Random() uint64
	Feature(name string) bool
}

// Current is the host of the call in progress.
var Current Host

// NewNodes makes the []berth.Node of a call. It lets berthtest do so, without that being public.
var NewNodes func(count int) any

// NewPods likewise makes the []*berth.Pod of the other pods with these ids.
var NewPods func(ids []uint32) any
