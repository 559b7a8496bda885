package engine

// A Collective moves float32 tensors between the backends of several ranks.
//
// Every rank makes the same calls in the same order, with the same root and the same element count,
// which is at least 1 and may exceed 2³¹. A call executes in order with those of the backend that
// holds x, and may be asynchronous. A failed call panics, because the ranks are then
// desynchronized.
type Collective interface {
	// Reduce sets x on rank root to the sum of every rank's x. On the other ranks x is unspecified
	// afterwards.
	Reduce(x Tensor, root int)
	// Broadcast sets every rank's x to that of rank root.
	Broadcast(x Tensor, root int)
	// Close must precede the backend's Close. It does not wait for other ranks.
	Close()
}
