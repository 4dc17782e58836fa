package main

import (
	"errors"
	"fmt"

	"berth.dev/berth"
)

func sum[T any](items []T, value func(T) int64) (total int64) {
	for _, item := range items {
		total += value(item)
	}
	return total
}

func one(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// survey rejects the node with every fact and helper that the rest of the policy leaves out.
func survey(pod *berth.Pod, node berth.Node) error {
	var terms []berth.PodAffinityTerm
	var nodes berth.NodeSelector
	var tolerations []berth.Toleration
	var labels map[string]string
	sizes, err := berth.SelectObjects[string](ledger.Kind, map[string]string{"data.node": "n0"}, "data.size")
	if err := errors.Join(err,
		pod.Decode("spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution", &terms),
		pod.Decode("spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution", &nodes),
		pod.Decode("spec.tolerations", &tolerations),
		pod.Decode("metadata.labels", &labels),
	); err != nil {
		return err
	}
	selection, placed := berth.SelectTerms(terms...).WithTerminating(), berth.TermsSelectingPod()
	return berth.Reject(fmt.Sprint(
		"limits=", node.Limits("cpu"),
		" nonZero=", node.NonZeroRequested("memory"),
		" added=", node.LastPodAdded(),
		" image=", node.ImageBytes("app:1"),
		" rows=", sum(node.PodRows("spec.priority", "metadata.name"), func(row []any) int64 { return int64(row[0].(float64)) }),
		" objects=", sum(node.ObjectRows("v1/ConfigMap@data.node", "data.size"), func(row []any) int64 {
			size, _ := berth.ParseQuantity(row[0].(string))
			return int64(size)
		}),
		" selected=", node.CountPods(selection),
		" nominated=", sum(berth.NominatedPods(), func(it *berth.Pod) int64 {
			return one(it.Field("status.nominatedNodeName") == node.Name()) * it.Request("cpu")
		}),
		" affine=", one(nodes.Matches(node)),
		" repels=", sum(node.Taints(), func(it berth.Taint) int64 { return one(it.Repels(tolerations)) }),
		" tolerated=", sum(node.Taints(), func(it berth.Taint) int64 { return one(it.IsTolerated(tolerations)) }),
		" limit=", pod.Limit("cpu"),
		" request=", pod.NonZeroRequest("memory"),
		" sum=", berth.Requested(selection, "cpu")[0],
		" own=", sum(terms, func(it berth.PodAffinityTerm) int64 { return one(it.LabelSelector.Matches(labels)) }),
		" barred=", sum(placed, func(it berth.PlacedTerm) int64 { return one(it.Anti && it.Required) * int64(it.Nodes[0]) }),
		" weight=", sum(placed, func(it berth.PlacedTerm) int64 { return one(it.TopologyKey == "pool") * int64(it.Weight) }),
		" sizes=", len(sizes),
	))
}
