package broker

// Scope says which vhosts a caller may see. A message in any other is not found, even by its ID. It is called on the
// loop, so it must be quick.
type Scope func(vhost string) bool

// AllVHosts is the Scope of a caller who may see everything.
func AllVHosts(string) bool { return true }
