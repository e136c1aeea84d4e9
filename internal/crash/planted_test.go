package crash

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// plantedBugs are edits to the source that the simulation must notice.
var plantedBugs = []struct{ name, file, right, wrong string }{
	{"a confirm before the sync", "internal/outbox/post.go", "min(chunk.after, p.store.Tx().Committed())", "min(chunk.after, 0)"},
	{"an answer before the sync", "internal/broker/call.go", "AfterSync(c.tx.Committed(),", "AfterSync(0,"},
	{"a message a millisecond early", "internal/broker/core.go", "c.scheduler.Advance(c.now)", "c.scheduler.Advance(c.now + 1)"},
	{"a message dropped instead of parked", "internal/broker/route.go", `v.park(exchangeName, scheduler.NoRoute, "", m)`, "return"},
	{"a cancel that does nothing", "internal/broker/pending.go", "c.scheduler.Remove(e)", "_ = e"},
	{"a repeat that is not flagged", "queue/level.go", "l.count, l.mark, l.floor, l.tail", "l.count, 0, l.floor, l.tail"},
	{"a pointer left behind", "scheduler/pending.go", "s.tx.Remove(pointerKey(e.at))", "return"},
}

// TestTheSimulationCatchesPlantedBugs compiles the broker once for each bug, so it runs only if DUEMQ_PLANT_BUGS is set.
// Otherwise it checks that each edit still applies.
func TestTheSimulationCatchesPlantedBugs(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("../..", bug.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if found := strings.Count(string(source), bug.right); found != 1 {
				t.Fatalf("%s has %q %d times, want once", bug.file, bug.right, found)
			}
			if os.Getenv("DUEMQ_PLANT_BUGS") == "" {
				return
			}
			out := simulateWith(t, path, strings.Replace(string(source), bug.right, bug.wrong, 1))
			catch := regexp.MustCompile(`seed \d+, step \d+, .{1,90}`).Find(out)
			if catch == nil {
				t.Fatalf("the model did not notice:\n%s", out)
			}
			t.Logf("%s", catch)
		})
	}
}

func simulateWith(t *testing.T, path, source string) []byte {
	t.Setenv("DUEMQ_SIMULATION_SEEDS", "12")
	edited, overlay := filepath.Join(t.TempDir(), "edited.go"), filepath.Join(t.TempDir(), "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {path: edited}})
	must(t, err)
	must(t, os.WriteFile(edited, []byte(source), 0o600))
	must(t, os.WriteFile(overlay, text, 0o600))
	out, _ := exec.CommandContext(t.Context(), // it is meant to fail
		"go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run", "RandomWorkAndPowerCuts", "../broker").CombinedOutput()
	return out
}
