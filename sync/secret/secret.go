// Package secret owns the reading of a mounted Secret. Nothing is kept, so a rotated key counts from its next use.
package secret

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Dir is where a Secret is mounted. The zero value has no keys.
type Dir string

// Path is the file of a key.
func (d Dir) Path(key string) string { return filepath.Join(string(d), key) }

// Read returns the value of a key without what editors add to it, or "" if the key is missing.
func (d Dir) Read(key string) (string, error) {
	if d == "" {
		return "", nil
	}
	value, err := os.ReadFile(d.Path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(value), "\ufeff"), "\r\n", "\n")
	return strings.TrimSpace(text), err
}

// ReadAll is Read for several keys.
func (d Dir) ReadAll(keys ...string) (values map[string]string, err error) {
	values = map[string]string{}
	for _, key := range keys {
		if values[key], err = d.Read(key); err != nil {
			return nil, err
		}
	}
	return values, nil
}
