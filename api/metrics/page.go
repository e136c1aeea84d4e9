package metrics

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

// page is one scrape's samples. Each is described where it is written.
type page chan<- prometheus.Metric

// label is a label's name and value.
type label [2]string

func (p page) counter(name, help string, value int64, labels ...label) {
	p.sample(name, help, prometheus.CounterValue, float64(value), labels)
}

func (p page) gauge(name, help string, value int64, labels ...label) {
	p.sample(name, help, prometheus.GaugeValue, float64(value), labels)
}

func (p page) flag(name, help string, raised bool, labels ...label) {
	var value int64
	if raised {
		value = 1
	}
	p.gauge(name, help, value, labels...)
}

func (p page) sample(name, help string, kind prometheus.ValueType, value float64, labels []label) {
	names, values := make([]string, len(labels)), make([]string, len(labels))
	for i, l := range labels {
		names[i], values[i] = l[0], asText(l[1])
	}
	p <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, names, nil), kind, value, values...)
}

// asText quotes a name that is not UTF-8, which AMQP allows and Prometheus does not. One that starts with a quote is
// quoted too, so that no two names come out the same.
func asText(name string) string {
	if utf8.ValidString(name) && !strings.HasPrefix(name, `"`) {
		return name
	}
	return strconv.Quote(name)
}
