package postgres

import (
	"context"
	"strconv"

	"github.com/pgkeel/pgkeel/heal/record"
)

const slotPrefix = "pgkeel_"

// Slot is the replication slot of the pod with that ordinal. Besides keeping WAL, it lets only one connection at a
// time speak for a standby, where a lingering one would have its acknowledgements counted twice.
func Slot(ordinal int) string { return slotPrefix + strconv.Itoa(ordinal) }

// KeepSlots leaves exactly the given slots of pgkeel's. Slots are not replicated, so a standby keeps them too,
// against the day it is promoted, and moves each up to its LSN, before which that member needs no WAL.
func (s *Session) KeepSlots(ctx context.Context, wanted map[string]record.LSN) error {
	type slot struct {
		Name         string
		Active, Lost bool
		Restart      record.LSN
	}
	present, err := rows[slot](ctx, s, `select slot_name::text, active, restart_lsn is null or wal_status = 'lost',
		coalesce(restart_lsn - '0/0', 0)::bigint from pg_replication_slots where starts_with(slot_name, $1)`, slotPrefix)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, slot := range present {
		upTo, keep := wanted[slot.Name]
		kept[slot.Name] = slot.Active || keep && !slot.Lost
		switch {
		case !kept[slot.Name]:
			err = s.exec(ctx, `select pg_drop_replication_slot($1)`, slot.Name)
		case !slot.Active && upTo > slot.Restart:
			err = s.exec(ctx, `select pg_replication_slot_advance($1, $2::pg_lsn)`, slot.Name, upTo.String())
		}
		if err != nil {
			return err
		}
	}
	for name := range wanted {
		if !kept[name] {
			if err := s.exec(ctx, `select pg_create_physical_replication_slot($1, true)`, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// YieldSlots drops the logical failover slots that a standby has kept from its time as the primary. They would keep
// it from copying the new primary's, which have the same names.
func (s *Session) YieldSlots(ctx context.Context) error {
	// The two columns came with PostgreSQL 17.
	return s.exec(ctx, `select pg_drop_replication_slot(slot_name) from pg_replication_slots s
		where pg_is_in_recovery() and not active and to_jsonb(s) @> '{"failover": true, "synced": false}'`)
}

// SlotStart is where the WAL that a slot keeps begins, or zero.
func (s *Session) SlotStart(ctx context.Context, slot string) (record.LSN, error) {
	start, err := row[struct{ LSN record.LSN }](ctx, s,
		`select coalesce(min(restart_lsn - '0/0'), 0)::bigint from pg_replication_slots where slot_name = $1`, slot)
	return start.LSN, err
}
