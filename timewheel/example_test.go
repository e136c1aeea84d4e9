package timewheel_test

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/timewheel"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	check(err)
	defer func() { check(db.Close()) }()
	wheel, err := timewheel.Open(db, timewheel.Options{Prefix: []byte("timers/")})
	check(err)

	batch := db.NewIndexedBatch()
	check(wheel.Add(batch, timewheel.Key{Due: 3000, Seq: 1}, []byte("third")))
	check(wheel.Add(batch, timewheel.Key{Due: 1000, Seq: 2}, []byte("first")))
	check(wheel.Add(batch, timewheel.Key{Due: 2000, Seq: 3}, []byte("second")))

	check(wheel.Advance(batch, 2500))
	for {
		timer, ok, err := wheel.Next(batch)
		if check(err); !ok {
			break
		}
		fmt.Printf("%d %s\n", timer.Due, timer.Value)
	}
	check(wheel.Flush(batch))
	check(batch.Commit(pebble.Sync))
	fmt.Println(wheel.Len(0), "pending")
	// Output:
	// 1000 first
	// 2000 second
	// 1 pending
}
