package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/duemq/duemq/bench"
)

func parseBench(t *testing.T, line string) (*benchCommand, error) {
	t.Helper()
	var command benchCommand
	parser, err := kong.New(&command)
	if err != nil {
		t.Fatal(err)
	}
	_, err = parser.Parse(strings.Fields(line))
	return &command, err
}

func TestEveryBenchExampleParses(t *testing.T) {
	var command benchCommand
	parser, err := kong.New(&command)
	if err != nil {
		t.Fatal(err)
	}
	for _, node := range parser.Model.Children {
		examples := strings.Split(node.Detail, "    duemq bench ")[1:]
		if len(examples) == 0 {
			t.Errorf("%s has no example", node.Name)
		}
		for _, example := range examples {
			if _, err := parseBench(t, example); err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
}

func TestBenchFlagsChangeOnlyWhatTheyName(t *testing.T) {
	c, err := parseBench(t, "ttl --count 10k --rate 0 --delay 2s")
	if err != nil {
		t.Fatal(err)
	}
	want := bench.Defaults(bench.TTL)
	want.Count, want.Duration, want.Rate, want.MinDelay, want.MaxDelay = 10_000, 0, 0, 2*time.Second, 2*time.Second
	if got := c.TTL.config(bench.TTL, c.TTL.applyDelays, c.TTL.applySearch).Workload; got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestTheBenchDriverFollowsFromTheBrokers(t *testing.T) {
	for line, want := range map[string][]bench.Driver{
		"":                                  {bench.Lean},
		"--url amqp://a":                    {bench.AMQP091},
		"--url amqp://a --compare amqp://b": {bench.Lean},
		"--driver amqp091":                  {bench.AMQP091},
		"--driver both":                     {bench.Lean, bench.AMQP091},
	} {
		c, err := parseBench(t, "queue "+line)
		if got := c.Queue.config(bench.Queue).Drivers; err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v, %v; want %v", line, got, err, want)
		}
	}
}

func TestAQuantityIsReadAsPeopleWriteItOrRefused(t *testing.T) {
	for text, want := range map[string]quantity{
		"0": 0, "20000": 20_000, "20,000": 20_000, "20_000": 20_000, "20k": 20_000, "1.1M": 1_100_000, " 16 KiB": 16_384, //nolint:gocritic // the spaces are the test
	} {
		var got quantity
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1,5M", "20.000", "1.0001k", "3 apples", "99999999999999999999"} {
		var got quantity
		if err := got.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q gives %d, want an error", text, got)
		}
	}
}

func TestABenchThatFailsLeavesAnOlderReportAloneAndMakesNoNewOne(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "old.html"), []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"old.html": "size is 1", "new.html": "size is 1", "no/folder.html": "cannot write the report"} {
		c, _ := parseBench(t, "queue --size 1")
		c.Queue.Report = filepath.Join(dir, name)
		if err := c.Queue.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	files, _ := os.ReadDir(dir)
	if old, _ := os.ReadFile(filepath.Join(dir, "old.html")); len(files) != 1 || string(old) != "old" {
		t.Errorf("the folder holds %v, and the old report %q", files, old)
	}
}
