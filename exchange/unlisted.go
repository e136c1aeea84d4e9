package exchange

// Unlisted returns a delayed exchange that is in no topology, so that no client
// can bind or delete it. Routing from it leads to no queue: its owner decides
// where a message goes that it does not hold.
func Unlisted[Q any](name string) *Exchange[Q] {
	x := &Exchange[Q]{spec: Spec{Name: name, Type: DelayedMessage}, delayed: true, matcher: new(fanoutMatcher[Q])}
	x.endpoint = endpoint[Q]{name: name, exchange: x}
	return x
}
