package version

import (
	"runtime/debug"
	"testing"
)

func TestEachWayOfBuildingIsDescribedByWhatItRecorded(t *testing.T) {
	const (
		commit = "0123456789abcdef0123456789abcdef01234567"
		pseudo = "0.1.1-0.20300131090000-0123456789ab"
	)
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct {
		way, release, module string
		settings             []debug.BuildSetting
		want                 Build
	}{
		{"a release", "0.2.0", "v" + pseudo, checkout("false"), Build{"0.2.0", commit, false}},
		{"go install at a tag", "", "v0.1.0", nil, Build{"0.1.0", "", false}},
		{"go install at a commit", "", "v" + pseudo, nil, Build{pseudo, commit[:12], false}},
		{"a clean checkout", "", "v" + pseudo, checkout("false"), Build{pseudo, commit, false}},
		{"a changed checkout", "", "v0.1.0+dirty", checkout("true"), Build{"0.1.0+dirty", commit, true}},
		{"no version control", "", "(devel)", nil, Build{Number: "devel"}},
		{"no record at all", "", "", nil, Build{Number: "devel"}},
	} {
		if got := describe(c.release, &debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.way, got, c.want)
		}
	}
}
