package berth

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	filter "berth.dev/berth/internal/wit/berth_plugin_filter"
	prefilter "berth.dev/berth/internal/wit/berth_plugin_pre_filter"
	reserve "berth.dev/berth/internal/wit/berth_plugin_reserve"
	types "berth.dev/berth/internal/wit/berth_plugin_types"
	victims "berth.dev/berth/internal/wit/berth_plugin_victims"
	"berth.dev/berth/internal/wit/export_berth_plugin_configure"
	"berth.dev/berth/internal/wit/export_berth_plugin_filter"
	"berth.dev/berth/internal/wit/export_berth_plugin_implemented"
	"berth.dev/berth/internal/wit/export_berth_plugin_normalize"
	"berth.dev/berth/internal/wit/export_berth_plugin_post_bind"
	"berth.dev/berth/internal/wit/export_berth_plugin_post_filter"
	"berth.dev/berth/internal/wit/export_berth_plugin_pre_enqueue"
	"berth.dev/berth/internal/wit/export_berth_plugin_pre_filter"
	"berth.dev/berth/internal/wit/export_berth_plugin_pre_score"
	"berth.dev/berth/internal/wit/export_berth_plugin_queue_sort"
	"berth.dev/berth/internal/wit/export_berth_plugin_reserve"
	"berth.dev/berth/internal/wit/export_berth_plugin_score"
	"berth.dev/berth/internal/wit/export_berth_plugin_unreserve"
	"berth.dev/berth/internal/wit/export_berth_plugin_victims"
	_ "berth.dev/berth/internal/wit/wit_exports"
	"go.bytecodealliance.org/pkg/wit/runtime"
	wit "go.bytecodealliance.org/pkg/wit/types"
)

func init() {
	export_berth_plugin_implemented.Implemented = implemented
	export_berth_plugin_configure.Configure = func(config string) wit.Result[[]string, string] {
		defer logPanic()
		err := Configure(registered, config)
		if reader, ok := registered.(Reader); ok && err == nil {
			return result(reader.Reads(), nil)
		}
		return result([]string{}, err)
	}
	export_berth_plugin_pre_filter.PreFilter = func() wit.Result[prefilter.Outcome, string] { return result(preFilter()) }
	export_berth_plugin_filter.Filter = func(ids []uint32) wit.Result[filter.Verdicts, string] {
		return result(filterAll(len(ids)))
	}
	export_berth_plugin_pre_score.PreScore = func() wit.Result[bool, string] {
		defer logPanic()
		err := registered.(PreScore).PreScore(&Pod{})
		if errors.Is(err, Skip) {
			return result(false, nil)
		}
		return result(true, err)
	}
	export_berth_plugin_score.Score = func(ids []uint32) wit.Result[[]float64, string] {
		return result(scoreAll(len(ids)))
	}
	export_berth_plugin_normalize.Normalize = func(scores []float64) wit.Result[[]float64, string] {
		defer logPanic()
		registered.(Normalize).Normalize(scores)
		return result(scores, nil)
	}
	export_berth_plugin_reserve.Reserve = func(uint32) wit.Result[reserve.Outcome, string] { return result(reserveOne()) }
	export_berth_plugin_unreserve.Unreserve = func(node string) wit.Result[wit.Unit, string] {
		defer logPanic()
		registered.(Unreserve).Unreserve(&Pod{}, node)
		return result(wit.Unit{}, nil)
	}
	export_berth_plugin_queue_sort.QueueSort = func() wit.Result[[]float64, string] {
		defer logPanic()
		return result(registered.(QueueSort).QueueSort(&Pod{}))
	}
	export_berth_plugin_pre_enqueue.PreEnqueue = func() wit.Result[wit.Option[types.Rejection], string] {
		defer logPanic()
		err := registered.(PreEnqueue).PreEnqueue(&Pod{})
		if rejection, ok := asRejection(err); ok {
			return result(wit.Some(rejection.lowered()), nil)
		}
		return result(wit.None[types.Rejection](), err)
	}
	export_berth_plugin_victims.Victims = func(_ uint32, ids []uint32) wit.Result[[]victims.Candidate, string] {
		return result(chooseVictims(ids))
	}
	export_berth_plugin_post_filter.PostFilter = func(ids []uint32) wit.Result[string, string] {
		defer logPanic()
		return result(registered.(PostFilter).PostFilter(&Pod{}, newNodes(len(ids), false)))
	}
	export_berth_plugin_post_bind.PostBind = func(node string) wit.Result[wit.Unit, string] {
		defer logPanic()
		return result(wit.Unit{}, registered.(PostBind).PostBind(&Pod{}, node))
	}
}

// result ends a call. What the imports returned during it is pinned until now.
func result[T any](value T, err error) wit.Result[T, string] {
	runtime.Unpin()
	if err != nil {
		return wit.Err[T](err.Error())
	}
	return wit.Ok[T, string](value)
}

func implemented() []string {
	return slices.Concat([]string{"configure"},
		named[PreFilter]("pre-filter"), named[Filter]("filter"), named[PreScore]("pre-score"), named[Score]("score"),
		named[FallibleScore]("score"), named[Normalize]("normalize"), named[Reserve]("reserve"), named[Unreserve]("unreserve"),
		named[QueueSort]("queue-sort"), named[PreEnqueue]("pre-enqueue"), named[Victims]("victims"),
		named[PostFilter]("post-filter"), named[PostBind]("post-bind"))
}

func named[Point any](name string) []string {
	if _, ok := registered.(Point); ok {
		return []string{name}
	}
	return nil
}

func asRejection(err error) (Rejection, bool) {
	// errors.As is slow, and this runs for each node.
	if rejection, ok := err.(Rejection); ok {
		return rejection, true
	}
	var rejection Rejection
	ok := errors.As(err, &rejection)
	return rejection, ok
}

func (r Rejection) lowered() types.Rejection {
	return types.Rejection{Reasons: []string{r.Reason}, PreemptionMayHelp: !r.Unresolvable, RetryAt: millis(r.RetryAt)}
}

func millis(when time.Time) wit.Option[int64] {
	if when.IsZero() {
		return wit.None[int64]()
	}
	return wit.Some(when.UnixMilli())
}

func chooseVictims(ids []uint32) (lowered []victims.Candidate, err error) {
	defer logPanic()
	answers, err := registered.(Victims).Victims(&Pod{}, newNodes(1, false)[0], otherPods(ids))
	for _, it := range answers {
		lowered = append(lowered, victims.Candidate{Eviction: uint8(min(it.Eviction, Forbidden)), Cost: it.Cost, RetryAt: millis(it.RetryAt)})
	}
	return lowered, err
}

func preFilter() (prefilter.Outcome, error) {
	defer logPanic()
	var only Only
	err := registered.(PreFilter).PreFilter(&Pod{})
	if rejection, ok := asRejection(err); ok {
		return prefilter.MakeOutcomeReject(rejection.lowered()), nil
	} else if errors.As(err, &only) {
		return prefilter.MakeOutcomeOnly(only), nil
	} else if errors.Is(err, Skip) {
		return prefilter.MakeOutcomeSkip(), nil
	}
	return prefilter.MakeOutcomeProceed(), err
}

func filterAll(count int) (filter.Verdicts, error) {
	defer logPanic()
	plugin, pod, codes := registered.(Filter), &Pod{}, map[Rejection]uint32{}
	verdicts := filter.Verdicts{Codes: make([]uint32, count)}
	for i, node := range newNodes(count, false) {
		err := plugin.Filter(pod, node)
		if err == nil {
			continue
		}
		rejection, ok := asRejection(err)
		if !ok {
			return verdicts, err
		}
		if verdicts.Codes[i] = codes[rejection]; verdicts.Codes[i] == 0 {
			verdicts.Rejections = append(verdicts.Rejections, rejection.lowered())
			verdicts.Codes[i] = uint32(len(verdicts.Rejections))
			codes[rejection] = verdicts.Codes[i]
		}
	}
	return verdicts, nil
}

func scoreAll(count int) (scores []float64, err error) {
	defer logPanic()
	pod, nodes, scores := &Pod{}, newNodes(count, false), make([]float64, count)
	switch plugin := registered.(type) {
	case Score:
		for i, node := range nodes {
			scores[i] = plugin.Score(pod, node)
		}
	case FallibleScore:
		for i, node := range nodes {
			if scores[i], err = plugin.Score(pod, node); err != nil {
				break
			}
		}
	}
	return scores, err
}

func reserveOne() (reserve.Outcome, error) {
	defer logPanic()
	reservation, err := registered.(Reserve).Reserve(&Pod{}, newNodes(1, false)[0])
	if rejection, ok := asRejection(err); ok {
		return reserve.MakeOutcomeReject(rejection.lowered()), nil
	}
	lowered := reserve.Reservation{Annotations: pairs(reservation.Annotations)}
	for _, write := range reservation.Writes {
		patch, bad := json.Marshal(write.Patch)
		err = errors.Join(err, bad)
		lowered.Writes = append(lowered.Writes, reserve.Write{Object: reserve.ObjectRef(write.Object), Patch: string(patch)})
	}
	for _, wait := range reservation.Waits {
		lowered.Waits = append(lowered.Waits, reserve.Wait{
			Object:    reserve.ObjectRef(wait.Object),
			Until:     expectations(wait.Until),
			AsLongAs:  expectations(wait.AsLongAs),
			TimeoutMs: uint32(min(max(wait.Timeout.Milliseconds(), 0), math.MaxUint32)),
		})
	}
	return reserve.MakeOutcomeAccept(lowered), err
}

func expectations(fields map[string]string) (list []reserve.Expectation) {
	for _, pair := range pairs(fields) {
		value := wit.None[string]()
		if pair.F1 != "" {
			value = wit.Some(pair.F1)
		}
		list = append(list, reserve.Expectation{Field: pair.F0, Value: value})
	}
	return list
}
