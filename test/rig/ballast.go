package rig

import "fmt"

// Ballast is SQL that makes a table of that many megabytes. Each page holds one short row, so it takes little WAL.
func Ballast(megabytes int) string {
	return fmt.Sprintf(`CREATE TABLE ballast (filler text) WITH (fillfactor = 10);
		INSERT INTO ballast SELECT repeat(md5(i::text), 14) FROM generate_series(1, %d * 128) i`, megabytes)
}
