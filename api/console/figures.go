package console

import (
	"strconv"
	"strings"
)

// scaled writes a figure in the largest of the units that it fills, to about three digits.
func scaled(n, step float64, units ...string) string {
	for ; n >= step-0.5 && len(units) > 1; units = units[1:] {
		n /= step
	}
	decimals := 1
	if n >= 100 {
		decimals = 0
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', decimals, 64), ".0") + units[0]
}

func compact(n float64) string { return scaled(n, 1000, "", "k", "M", "B") }

func size[N ~int | ~int64](bytes N) string {
	return scaled(float64(bytes), 1024, " B", " KiB", " MiB", " GiB", " TiB")
}
