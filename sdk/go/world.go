package berth

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"berth.dev/berth/internal/host"
)

// GetObject returns a watched object, or nil. The plugin must declare "objects:KIND", and be granted it.
func GetObject[T any](ref ObjectRef) (*T, error) {
	text, found := host.Current.Object(ref.Kind, ref.Namespace, ref.Name)
	if !found {
		return nil, nil
	}
	var object T
	return &object, decode(ref.Kind, text, &object)
}

// FindObjects returns the watched objects whose fields equal all the given values.
func FindObjects[T any](kind string, matching map[string]string) ([]T, error) {
	return SelectObjects[T](kind, matching, "")
}

// SelectObjects is as [FindObjects], giving only one field of each object that has it.
func SelectObjects[T any](kind string, matching map[string]string, field string) ([]T, error) {
	var objects []T
	err := decode(kind, host.Current.FindObjects(kind, matching, field), &objects)
	return objects, err
}

// PatchObject asks for a JSON merge patch, and needs the grant "write". Only Reserve, Unreserve,
// PostFilter and PostBind may ask for writes. They are sent in order once the call has succeeded.
func PatchObject(ref ObjectRef, patch any) { write("patch", ref, patch) }

// PatchStatus applies the status of a JSON merge patch, through /status. It needs the grant "writeStatus".
func PatchStatus(ref ObjectRef, patch any) { write("patch-status", ref, patch) }

// CreateObject needs the grant "create". Berth fills in the body's kind, namespace and name.
func CreateObject(ref ObjectRef, body any) { write("create", ref, body) }

// DeleteObject needs the grant "delete".
func DeleteObject(ref ObjectRef) { host.Current.Write("delete", ref.Kind, ref.Namespace, ref.Name, "") }

func write(verb string, ref ObjectRef, body any) {
	// Berth refuses an empty body, so one that cannot be written fails the call.
	text, _ := json.Marshal(body)
	host.Current.Write(verb, ref.Kind, ref.Namespace, ref.Name, string(text))
}

func decode(kind, text string, into any) error {
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("a %s: %w", kind, err)
	}
	return nil
}

// Now is the time of this attempt; [time.Now] is only a stand-in. It reads "time".
func Now() time.Time { return time.UnixMilli(host.Current.Now()).UTC() }

// Random is drawn from the scheduler's seed. It reads "random".
func Random() uint64 { return host.Current.Random() }

// Feature says whether the version of Kubernetes that Berth decides as has a feature, such as "DRADeviceTaints".
// It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
func Feature(name string) bool { return host.Current.Feature(name) }

// Log writes to the scheduler's log. So do standard output and standard error.
var Log = slog.New(handler{})

type handler struct{ suffix string }

func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) WithGroup(string) slog.Handler { return h }

func (h handler) WithAttrs(attributes []slog.Attr) slog.Handler {
	for _, attribute := range attributes {
		h.suffix += " " + attribute.String()
	}
	return h
}

func (h handler) Handle(_ context.Context, record slog.Record) error {
	for attribute := range record.Attrs {
		h.suffix += " " + attribute.String()
	}
	// slog's levels are four apart, and start at -4.
	level := min(max(record.Level/4+1, 0), slog.Level(host.Error))
	host.Current.Log(host.Level(level), record.Message+h.suffix)
	return nil
}
