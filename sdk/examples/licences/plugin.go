// Limits the licences in use. A pod asks for one with a label, and gets its seat's number as an annotation.
package main

import (
	"fmt"
	"slices"

	"berth.dev/berth"
)

const (
	wanted  = "example.com/licence"
	granted = "example.com/licence-seat"
)

// Licences has the number of seats of each product.
type Licences struct {
	Seats map[string]int `json:"seats"`
}

func init() { berth.Register(&Licences{}) }

func main() {}

func (*Licences) Reads() []string {
	return []string{"pod:metadata.labels[" + wanted + "]", "cluster:pods@freed"}
}

// PreFilter rejects the pod early, and so has it woken when a seat is freed.
func (l *Licences) PreFilter(pod *berth.Pod) error {
	if _, err := l.freeSeat(pod); err != nil {
		return err
	}
	return berth.Skip
}

func (l *Licences) Reserve(pod *berth.Pod, _ berth.Node) (berth.Reservation, error) {
	seat, err := l.freeSeat(pod)
	if seat == "" {
		return berth.Reservation{}, err
	}
	return berth.Reservation{Annotations: map[string]string{granted: seat}}, nil
}

// freeSeat returns "" for a pod that needs none. The placed pods are the ledger, so a restart loses nothing.
func (l *Licences) freeSeat(pod *berth.Pod) (string, error) {
	product := pod.Label(wanted)
	if product == "" {
		return "", nil
	}
	var taken []string
	for _, node := range berth.AllNodes() {
		taken = append(taken, node.PodFields("metadata.annotations["+granted+"]")...)
	}
	for number := range l.Seats[product] {
		if seat := fmt.Sprintf("%s/%d", product, number+1); !slices.Contains(taken, seat) {
			return seat, nil
		}
	}
	return "", berth.Reject("no licence for " + product + " is free")
}
