package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// quantity is a whole number as people write one: 20000, 20,000, 20_000, 20k, 1.5M or 16KiB.
type quantity int64

var (
	quantityForm  = regexp.MustCompile(`^(\d{1,3}(?:[,_]\d{3})+|\d+(?:\.\d+)?) ?([a-z]*)$`)
	quantityUnits = map[string]float64{"": 1, "b": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "kib": 1 << 10, "mib": 1 << 20}
)

// UnmarshalText parses a flag's value.
func (q *quantity) UnmarshalText(text []byte) error {
	if parts := quantityForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text)))); parts != nil {
		digits := strings.NewReplacer(",", "", "_", "").Replace(parts[1])
		number, err := strconv.ParseFloat(digits, 64)
		unit, known := quantityUnits[parts[2]]
		// 20.000 is twenty to some people and twenty thousand to others.
		ambiguous := unit == 1 && strings.Contains(digits, ".")
		if whole := math.Round(number * unit); err == nil && known && !ambiguous && whole < 1e15 && math.Abs(number*unit-whole) < 1e-3 {
			*q = quantity(whole)
			return nil
		}
	}
	return fmt.Errorf("%q is not a whole number such as 20000, 20k, 1.5M or 16KiB", text)
}
