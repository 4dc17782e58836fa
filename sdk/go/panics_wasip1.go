package berth

import (
	"fmt"
	"path"
	"runtime"
	"strings"

	"berth.dev/berth/internal/host"
)

// logPanic is deferred in each export. Berth gives its line as the cause of the trap that follows.
func logPanic() {
	if value := recover(); value != nil {
		host.Current.Log(host.Error, fmt.Sprintf("panicked at %s: %v", placeOfPanic(), value))
		panic(value)
	}
}

// placeOfPanic returns the innermost line of the plugin's own package, or failing that of any caller.
func placeOfPanic() string {
	callers := make([]uintptr, 64)
	// This leaves out Callers, placeOfPanic and logPanic.
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	place := ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		here := fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		if strings.HasPrefix(frame.Function, "main.") {
			return here
		} else if place == "" && !strings.HasPrefix(frame.Function, "runtime.") {
			place = here
		}
	}
	return place
}
