package volume

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

// stored makes a volume that has stored each term up to the last.
func stored(t *testing.T, last record.Term) (dir string) {
	t.Helper()
	dir = t.TempDir()
	file, volume, err := Open(dir, member.Volume{Format: member.VolumeFormat, ID: "first"})
	for term := record.Term(1); err == nil && term <= last; term++ {
		volume.Record.Term = term
		err = file.Store(volume)
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := Open(dir, member.Volume{}); err == nil {
		t.Error("a second agent opened the volume")
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

func damage(t *testing.T, dir string, slot int) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, fileName))
	if err != nil {
		t.Fatal(err)
	}
	content[slot*slotSize+slotHeader+3] ^= 1
	if err := os.WriteFile(filepath.Join(dir, fileName), content, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestKeepsTheLatest(t *testing.T) {
	for last := range record.Term(4) {
		_, volume, err := Open(stored(t, last), member.Volume{ID: "second"})
		if err != nil || volume.ID != "first" || volume.Record.Term != last {
			t.Errorf("after term %d: %+v, %v", last, volume, err)
		}
	}
}

func TestATornWriteLeavesTheOneBefore(t *testing.T) {
	dir := stored(t, 3)
	damage(t, dir, 1)
	if _, volume, err := Open(dir, member.Volume{}); err != nil || volume.Record.Term != 2 {
		t.Errorf("%+v, %v", volume, err)
	}
}

func TestADamagedFileIsNeverTakenForANewOne(t *testing.T) {
	dir := stored(t, 3)
	damage(t, dir, 0)
	damage(t, dir, 1)
	if _, _, err := Open(dir, member.Volume{}); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	if _, _, err := Open(t.TempDir(), member.Volume{Format: member.VolumeFormat + 1}); err == nil || !strings.Contains(err.Error(), "newer pgkeel") {
		t.Error(err)
	}
}
