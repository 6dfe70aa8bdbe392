package diagnose

import (
	"fmt"
	"slices"

	"github.com/braid/braid/impl/internal/store"
)

// checkLocks reports the locks that one transaction held through the whole watch. Braid's own last milliseconds.
func (d *doctor) checkLocks() {
	for _, h := range d.second.holders {
		if !slices.ContainsFunc(d.first.holders, func(was store.LockHolder) bool { return was.HeldLock == h.HeldLock }) {
			continue
		}
		f := Finding{Cause: "lane_held", Queue: h.Queue, Remedy: endHolder(h)}
		lane := fmt.Sprintf("Shard %d, priority %d of queue %q", h.Shard, h.Priority, h.Queue)
		switch h.What {
		case "place":
			f.Text = fmt.Sprintf("Queue %q is held by %s, so its new jobs get no places.", h.Queue, describeHolder(h))
		case "claim":
			f.Text = fmt.Sprintf("%s is held by %s, so claims pass it over.", lane, describeHolder(h))
		case "queue":
			f.Text = fmt.Sprintf("Queue %q is held by %s, so its claims wait.", h.Queue, describeHolder(h))
		case "maintenance":
			f.Cause, f.Text = "maintenance_late", fmt.Sprintf("The maintenance lock is held by %s, so nothing is rescued, made ready or pruned.", describeHolder(h))
		case "backup":
			f.Cause, f.Text = "slot_locked", fmt.Sprintf("%s cannot be pruned while a backup runs, in backend %d.", d.slotName(h.Slot), h.PID)
			f.Remedy = "The space returns when the backup ends. Jobs are not delayed meanwhile."
		case "slot":
			if slices.ContainsFunc(d.second.holders, func(b store.LockHolder) bool { return b.What == "backup" && b.PID == h.PID }) {
				continue
			}
			f.Cause, f.Text = "slot_locked", fmt.Sprintf("%s cannot be pruned: it is in use by %s.", d.slotName(h.Slot), describeHolder(h))
		}
		d.report(f)
	}
}

func describeHolder(h store.LockHolder) string {
	if h.PID == 0 {
		return "a prepared transaction"
	}
	text := fmt.Sprintf("an open transaction of backend %d", h.PID)
	if h.Application != "" {
		text += fmt.Sprintf(", application %q", h.Application)
	}
	if h.Activity != "" {
		text += " (" + h.Activity + ")"
	}
	return text
}

func endHolder(h store.LockHolder) string {
	if h.PID == 0 {
		return "Find it in pg_prepared_xacts, and commit it or roll it back."
	}
	return fmt.Sprintf("End that transaction, if need be with `%s`.", store.TerminateStatement(h.PID))
}
