package server

import (
	"context"

	"github.com/duemq/duemq/internal/backup"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/store"
)

// Report is what Check has found.
type Report = broker.Report

// Check verifies a stopped data folder, as broker.Check does.
func Check(ctx context.Context, dir string, progress func(bytes int)) (Report, error) {
	if err := backup.CheckFinished(dir); err != nil {
		return Report{}, err
	}
	return broker.Check(ctx, store.Options{Dir: dir}, progress)
}
