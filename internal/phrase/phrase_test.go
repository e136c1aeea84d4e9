package phrase

import (
	"testing"
	"testing/synctest"
	"time"
)

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNumbersHaveCommasAndNounsAgree(t *testing.T) {
	expect(t, Number(-123456), "-123,456")
	expect(t, Count(0, "byte"), "0 bytes")
	expect(t, Count(1, "byte"), "1 byte")
	expect(t, Count(1_002_003, "byte"), "1,002,003 bytes")
}

func TestASpanStartsAtItsLargestUnitAndLeavesOutZeros(t *testing.T) {
	expect(t, Span(0, 2), "0s")
	expect(t, Span(day+5*time.Minute, 2), "1d")
	expect(t, ExactSpan(day+5*time.Minute+time.Millisecond), "1d 5m 1ms")
}

func TestADelayThatHasJustBegunIsShownWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for left, want := range map[time.Duration]string{
			7*day - 20*time.Millisecond: "in 7d", 90 * time.Second: "in 1m 30s", 10 * time.Millisecond: "now", -time.Hour: "now",
		} {
			expect(t, DueIn(time.Now().Add(left)), want)
		}
	})
}

func TestOnlyAPlainShellWordGoesUnquoted(t *testing.T) {
	for text, want := range map[string]string{
		"http://h:1/q/%2F": "http://h:1/q/%2F", "": "''", "a b": "'a b'", "it's $(mine)": `'it'\''s $(mine)'`, "[::1]": "'[::1]'",
	} {
		expect(t, ShellWord(text), want)
	}
}
