// Package formats opens what earlier releases stored. Each folder of testdata comes from one release, by
//
//	make routine ARGS='-only upgrade -from REVISION -fixtures test/formats/testdata/REVISION'
//
// testdata/keyring1.json is made up, with every field of the keyring's first format.
package formats

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/status"
)

func TestRecordAndHealth(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		var r record.Record
		var h api.Health
		for key, into := range map[string]any{names.KeyRecord: &r, names.KeyHealth: &h} {
			stored := read(t, dir, key)
			must(t, yaml.UnmarshalStrict(stored, into))
			expectWhole(t, stored, into)
		}
		if r.Format > record.Format || h.Format != api.HealthFormat {
			t.Errorf("a record of format %d or a health of format %d would be refused", r.Format, h.Format)
		}
		if !r.Born || r.Primary.Pod != h.Primary || r.FenceSize() != 2 {
			t.Errorf("the record of three healthy instances reads as %+v", r)
		}
	})
}

func TestAcceptedAndLedger(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		accepted, ledger := read(t, dir, names.KeyAccepted), read(t, dir, names.KeyLedger)
		state, err := accept.Decode(names.Cluster{}, map[string]string{names.KeyAccepted: string(accepted), names.KeyLedger: string(ledger)})
		must(t, err)
		expectWhole(t, accepted, state.Accepted)
		expectWhole(t, ledger, state.Ledger)
	})
}

func TestStatusBranch(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		branch, err := status.Read(os.DirFS(filepath.Join(dir, "status")), nil, false)
		must(t, err)
		if len(branch.Reports) != 1 || len(branch.Problems) > 0 || len(branch.Flags) > 0 {
			t.Fatalf("one paused cluster, with pgkeel's own flag, reads as %+v", branch)
		}
		for id, report := range branch.Reports {
			expectWhole(t, read(t, dir, "status", status.File(id)), report)
		}
	})
}

func TestMemberFile(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		unpacked, err := gzip.NewReader(bytes.NewReader(read(t, dir, "member.gz")))
		must(t, err)
		content, err := io.ReadAll(unpacked)
		must(t, err)
		root := t.TempDir()
		must(t, os.WriteFile(filepath.Join(root, "member"), content, 0o600))
		file, opened, err := volume.Open(root, member.Volume{})
		must(t, err)
		must(t, file.Close())

		// The layout is spelt out here as the architecture page gives it, so that a change to it cannot pass unseen.
		slot, other := content[:len(content)/2], content[len(content)/2:]
		if binary.BigEndian.Uint64(other[8:]) > binary.BigEndian.Uint64(slot[8:]) {
			slot = other
		}
		expectWhole(t, slot[16:16+binary.BigEndian.Uint32(slot[4:])], opened)
	})
}

func TestKeyring(t *testing.T) {
	stored := read(t, "testdata", "keyring1.json")
	ring, err := keyring.Parse(stored)
	must(t, err)
	expectWhole(t, stored, ring)
}

func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	releases, err := os.ReadDir("testdata")
	must(t, err)
	for _, release := range releases {
		if release.IsDir() {
			t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", release.Name())) })
		}
	}
}

// expectWhole fails if writing the value back would drop or change anything that was stored. It may add to it.
func expectWhole(t *testing.T, stored []byte, opened any) {
	t.Helper()
	written, err := yaml.Marshal(opened)
	must(t, err)
	var before, after any
	must(t, yaml.Unmarshal(stored, &before))
	must(t, yaml.Unmarshal(written, &after))
	for _, loss := range losses(fmt.Sprintf("%T", opened), before, after) {
		t.Error(loss)
	}
}

func losses(path string, before, after any) (found []string) {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			for key, value := range before {
				found = append(found, losses(path+"."+key, value, after[key])...)
			}
			return found
		}
	case []any:
		if after, ok := after.([]any); ok && len(after) == len(before) {
			for i, value := range before {
				found = append(found, losses(fmt.Sprintf("%s[%d]", path, i), value, after[i])...)
			}
			return found
		}
	}
	if !reflect.DeepEqual(before, after) {
		found = append(found, fmt.Sprintf("%s was stored as %v, and is written back as %v", path, before, after))
	}
	return found
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
