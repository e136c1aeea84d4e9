package scheduler

import (
	"path"
	"sync"
	"time"
	_ "time/tzdata" // time zones work on a machine that has none
	"unicode"
)

// maxZones is more than there are. A file system that ignores case has more names for them.
const maxZones = 1024

// zones keeps those that were loaded, since each run of a schedule needs its zone, and loading one reads a file.
var zones = struct {
	sync.Mutex
	byName map[string]*time.Location
}{byName: map[string]*time.Location{}}

// findZone returns the time zone of a name that is not empty, or nil.
func findZone(name string) *time.Location {
	// Names such as localtime, posix/UTC and Europe//Berlin are files of this machine, and a schedule must still load on
	// another.
	if name == "Local" || !unicode.IsUpper(rune(name[0])) || name != path.Clean(name) {
		return nil
	}
	zones.Lock()
	defer zones.Unlock()
	if zone := zones.byName[name]; zone != nil {
		return zone
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	if len(zones.byName) == maxZones {
		clear(zones.byName)
	}
	zones.byName[name] = zone
	return zone
}
