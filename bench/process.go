package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	psnet "github.com/shirou/gopsutil/v4/net"
	psprocess "github.com/shirou/gopsutil/v4/process"
)

// process reads what a local process costs. Every reading is 0 for a nil
// process, and for one that cannot be read: such figures are left out of a
// report, and are no reason to stop a run.
type process struct {
	handle *psprocess.Process
	peak   int64
}

func findProcess(pid int) *process {
	handle, err := psprocess.NewProcess(int32(pid))
	if err != nil {
		return nil
	}
	return &process{handle: handle}
}

func ownProcess() *process { return findProcess(os.Getpid()) }

// findListener returns the process behind a loopback URL, if this user may see it.
func findListener(ctx context.Context, url string) *process {
	uri, err := amqp.ParseURI(url)
	if err != nil || (uri.Host != "localhost" && !net.ParseIP(uri.Host).IsLoopback()) {
		return nil
	}
	sockets, _ := psnet.ConnectionsWithoutUidsWithContext(ctx, "tcp")
	for _, socket := range sockets {
		if socket.Status == "LISTEN" && int(socket.Laddr.Port) == uri.Port && socket.Pid != 0 {
			return findProcess(int(socket.Pid))
		}
	}
	return nil
}

// String gives the name, by which a reader can tell a broker from a proxy.
func (p *process) String() string {
	name, _ := p.handle.Name()
	return fmt.Sprintf("process %d (%s)", p.handle.Pid, name)
}

func (p *process) cpuTime() time.Duration {
	if p == nil {
		return 0
	}
	times, err := p.handle.Times()
	if err != nil {
		return 0
	}
	return time.Duration((times.User + times.System) * float64(time.Second))
}

func (p *process) rss() int64 {
	if p == nil {
		return 0
	}
	memory, err := p.handle.MemoryInfo()
	if err != nil {
		return 0
	}
	p.peak = max(p.peak, int64(memory.RSS))
	return int64(memory.RSS)
}

// peakRSS is the highest that rss has returned.
func (p *process) peakRSS() int64 {
	if p == nil {
		return 0
	}
	return p.peak
}
