package cluster

import (
	"errors"
	"fmt"

	"github.com/duemq/duemq/internal/store"
)

// Detach makes the data folder of a stopped node that of a single node. It is for a cluster whose majority is gone for
// good. The whole log is applied first, since its last entries may have been confirmed without this node hearing so.
func Detach(o store.Options) (err error) {
	if member, err := store.HasAnnex(o.FS, o.Dir); !member {
		return errors.Join(err, fmt.Errorf("the folder %s does not belong to a node of a cluster", o.Dir))
	}
	st, err := store.Open(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	annex, err := st.OpenAnnex()
	if err != nil {
		return err
	}
	if err := errors.Join(applyWholeLog(st, annex), annex.Close()); err != nil {
		return err
	}
	return errors.Join(st.ClearImage(), st.RemoveAnnex())
}

func applyWholeLog(st *store.Store, annex *store.Annex) error {
	r, err := openReplica(st)
	if err != nil {
		return err
	}
	entries, err := openLog(annex)
	if err != nil {
		return err
	}
	if err := entries.reconcile(r.state.position); err != nil {
		return err
	}
	for r.state.index < entries.last() {
		next, err := entries.Entries(r.state.index+1, entries.last()+1, applyingBytes)
		if err == nil {
			_, err = r.apply(next)
		}
		if err != nil {
			return err
		}
	}
	_, err = r.sync()
	return err
}
