package broker

type bridges struct{}

func (c *core) loadBridges() {}

func (v *vhost) dropBridges() {}
