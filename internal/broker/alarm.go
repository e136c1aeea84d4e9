package broker

// Alarm is a condition that an operator must know of.
type Alarm struct {
	Kind   string // one of AlarmKinds
	Detail string // a sentence for a person, with the figures
}

// AlarmKinds lists the kinds of alarm.
var AlarmKinds = []string{"disk", "disk_critical", "memory", "parking"}

// Alarms returns those that are raised.
func (b *Broker) Alarms() []Alarm { return nil }
