package ranks

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
)

// A message's first byte is its rank's status.
const (
	statusRunning  byte = iota // inside RunOnAllRanks; a value follows
	statusFinished             // at its end
	statusFailed               // at its end; the error's text follows
)

var errDesynchronized = errors.New("internal error: the ranks are desynchronized")

// AllGather returns every rank's value, which is sent in gob encoding.
func AllGather[T any](g *Group, value T) ([]T, error) {
	if g == nil {
		return []T{value}, nil
	}
	type envelope struct{ Value T } // gob rejects a top-level nil
	var payload bytes.Buffer
	if err := gob.NewEncoder(&payload).Encode(envelope{value}); err != nil {
		return nil, err
	}
	messages, err := g.exchangeMessages(payload.Bytes())
	if err != nil {
		return nil, err
	}
	values := make([]T, len(messages))
	for rank, message := range messages {
		var b envelope
		if err := gob.NewDecoder(bytes.NewReader(message[1:])).Decode(&b); err != nil {
			return nil, fmt.Errorf("%w: %w", errDesynchronized, err)
		}
		values[rank] = b.Value
	}
	return values, nil
}

// Broadcast calls compute on rank 0 only, and returns its value on every rank.
func Broadcast[T any](g *Group, compute func() (T, error)) (value T, err error) {
	if g.IsRankZero() {
		if value, err = compute(); err != nil {
			return value, err
		}
	}
	values, err := AllGather(g, value)
	if err != nil {
		return value, err
	}
	return values[0], nil
}

// AllReduceSum replaces each term by its sum over all ranks, bit-identical on every rank.
func AllReduceSum[T int | float64](g *Group, terms ...*T) error {
	if g == nil {
		return nil
	}
	local := make([]T, len(terms))
	for i, term := range terms {
		local[i] = *term
		*term = 0
	}
	all, err := AllGather(g, local)
	for _, values := range all {
		for i, value := range values {
			*terms[i] += value
		}
	}
	return err
}

// AllReduceMax returns the largest of the ranks' counts.
func AllReduceMax(g *Group, count int) (int, error) {
	all, err := AllGather(g, count)
	for _, n := range all {
		count = max(count, n)
	}
	return count, err
}

// exchangeMessages returns every rank's message, or an error if a rank has left the current
// RunOnAllRanks. That exchange is then also this rank's last in it.
func (g *Group) exchangeMessages(payload []byte) ([][]byte, error) {
	if g.pendingErr != nil {
		return nil, g.pendingErr
	}
	messages := g.transport.AllGather(append([]byte{statusRunning}, payload...))
	g.pendingErr = g.findFirstError(messages, nil)
	return messages, g.pendingErr
}

// exchangeFinalStatus ends a RunOnAllRanks in which this rank's work returned localErr.
func (g *Group) exchangeFinalStatus(localErr error) error {
	if err := g.pendingErr; err != nil {
		g.pendingErr = nil
		return err
	}
	message := []byte{statusFinished}
	if localErr != nil {
		message = append([]byte{statusFailed}, localErr.Error()...)
	}
	return g.findFirstError(g.transport.AllGather(message), localErr)
}

// findFirstError returns the error of the lowest rank that has one.
func (g *Group) findFirstError(messages [][]byte, localErr error) (err error) {
	for rank, message := range messages {
		switch {
		case message[0] == statusFailed && rank == g.rank:
			return localErr
		case message[0] == statusFailed:
			return fmt.Errorf("rank %d: %s", rank, message[1:])
		case message[0] != messages[0][0]:
			err = errDesynchronized
		}
	}
	return err
}
