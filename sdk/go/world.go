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
	var objects []T
	err := decode(kind, host.Current.FindObjects(kind, matching), &objects)
	return objects, err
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
