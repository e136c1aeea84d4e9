package console

import (
	"fmt"
	"strconv"
	"strings"
)

// grouped writes a whole number with commas.
func grouped[N ~int | ~int64 | ~uint64](n N) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// counted is a number with its noun, such as "1 message" or "2,000 messages".
func counted[N ~int | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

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
