package bench_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/duemq/duemq/bench"
)

func ExampleRun() {
	workload := bench.Defaults(bench.Punctual)
	workload.Rate, workload.Duration = 1000, 10*time.Second

	report, err := bench.Run(context.Background(), bench.Config{
		Workload: workload,
		Targets:  []bench.Target{{URL: "amqp://localhost:5672"}},
		Drivers:  []bench.Driver{bench.AMQP091},
		Rounds:   1,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := report.WriteText(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func ExampleDefaults() {
	fmt.Println(bench.Defaults(bench.Punctual))
	// Output: 256-byte messages for 30s, at 20,000/s, due in 1s to 5s, 2,000 in flight
}
