package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob("../*_gen.go")
	if err != nil || len(paths) != len(want) {
		t.Fatalf("found %d generated files (%v), want %d", len(paths), err, len(want))
	}
	for _, path := range paths {
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got, want[filepath.Base(path)]) {
			t.Errorf("%s is stale: run go generate ./internal/wire", path)
		}
	}
}

func TestAMistakeInTheTableIsReported(t *testing.T) {
	for _, table := range []string{"  orphan 10\n", "basic\n", "basic 60\n  qos 10 Size:u128\n"} {
		if _, err := parse(table); err == nil {
			t.Errorf("%q was accepted", table)
		}
	}
}
