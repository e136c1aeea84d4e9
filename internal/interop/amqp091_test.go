//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	amqp091Module = "github.com/rabbitmq/amqp091-go"

	// amqp091Reviewed is the version whose tests were read for addresses and
	// programs of their own choosing. Any test that has one is in amqp091Skips.
	amqp091Reviewed = "v1.17.0"

	needsManagement  = "drops its connection through the management API, at the fixed address localhost:15672"
	needsRabbitmqctl = "raises a memory alarm with rabbitmqctl"
)

var amqp091Skips = map[string]string{
	"TestConnection_Close_WhenMemoryAlarmIsActive":                     needsRabbitmqctl,
	"TestChannelRecoveryRestoresQosInEveryTopologyRecoveryMode":        needsManagement,
	"TestConnectionRecoveryAutoDeleteExchangeCascade":                  needsManagement,
	"TestConnectionRecoveryAutoDeleteTopologyForgotten":                needsManagement,
	"TestConnectionRecoveryCancelInterrupt":                            needsManagement,
	"TestConnectionRecoveryChannelIDReservation":                       needsManagement,
	"TestConnectionRecoveryConsume":                                    needsManagement,
	"TestConnectionRecoveryConsumerNotForgottenAfterFailedResubscribe": needsManagement,
	"TestConnectionRecoveryCustomSASLPlainAuth":                        needsManagement,
	"TestConnectionRecoveryDeletedQueueSkip":                           needsManagement,
	"TestConnectionRecoveryExclusiveQueue":                             needsManagement,
	"TestConnectionRecoveryExhaustionDoesNotPanic":                     needsManagement,
	"TestConnectionRecoveryLifeCycleNotifyStateChange":                 needsManagement,
	"TestConnectionRecoveryMultiChannelTopology":                       needsManagement,
	"TestConnectionRecoveryPublish":                                    needsManagement,
	"TestConnectionRecoverySkipAndContinue":                            needsManagement,
	"TestConnectionRecoveryTopologyAllEnabled":                         needsManagement,
	"TestConnectionRecoveryTopologyDisabled":                           needsManagement,
	"TestConnectionRecoveryTopologyOnlyTransient":                      needsManagement,
}

func TestAmqp091GoPassesItsOwnIntegrationTests(t *testing.T) {
	b := openBroker(t)
	source := copyAmqp091(t, b.product)
	binary := filepath.Join(t.TempDir(), "amqp091.test")
	build(t, "go", "test", "-C", source, "-c", "-trimpath", "-vet=off", "-tags", "integration", "-o", binary)

	// One process a test, so that a hang or a panic is charged to its cause.
	for _, name := range integrationTests(t, source) {
		t.Run(name, func(t *testing.T) {
			if reason, skip := amqp091Skips[name]; skip {
				t.Skip(reason)
			}
			out := b.run(t, binary, "-test.v", "-test.timeout=2m", "-test.run=^"+name+"$")
			if !strings.Contains(out, "--- PASS: "+name+" ") {
				t.Fatalf("the test neither passed nor failed:\n%s", out)
			}
		})
	}
}

// copyAmqp091 copies the client out of the module cache, with one word changed:
// three of its tests check nothing unless the server calls itself RabbitMQ.
func copyAmqp091(t *testing.T, product string) (dir string) {
	t.Helper()
	var module struct{ Version, Dir string }
	if err := json.Unmarshal(build(t, "go", "list", "-m", "-json", amqp091Module), &module); err != nil {
		t.Fatal(err)
	}
	if module.Version != amqp091Reviewed {
		t.Fatalf("amqp091-go is now %s: add its tests that dial anything but AMQP_URL to amqp091Skips, then update amqp091Reviewed", module.Version)
	}
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(module.Dir)); err != nil {
		t.Fatal(err)
	}

	path := filepath.Join(dir, "integration_test.go")
	source := bytes.ReplaceAll(readFile(t, path), []byte(`== "RabbitMQ"`), []byte("== "+strconv.Quote(product)))
	if err := os.WriteFile(path, source, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

var testDeclaration = regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)

// integrationTests names the tests behind the client's integration tag. The
// others need no broker, and some mention a default address.
func integrationTests(t *testing.T, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, path := range paths {
		source := readFile(t, path)
		if !bytes.Contains(source, []byte("//go:build integration")) {
			continue
		}
		for _, match := range testDeclaration.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	if len(names) <= len(amqp091Skips) {
		t.Fatalf("found only %d integration tests in %s", len(names), dir)
	}
	return names
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}
