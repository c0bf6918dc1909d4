package bouncer

import (
	"strings"
	"testing"
)

func TestFault(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"default_pool_size", "25", ""},
		{"query_wait_timeout", "0.5", ""},
		{"server_reset_query", "DISCARD ALL; select 'x'", ""},
		{"server_reset_query", "", ""},
		{"ignore_startup_parameters", "extra_float_digits, search_path", ""},
		{"default_pool_size", "010", "whole number"}, // PgBouncer would read it as octal
		{"default_pool_size", "25\n", "whole number"},
		{"server_lifetime", "1h", "seconds"},
		{"log_stats", "on", "0 or 1"},
		{"server_reset_query", "x\nauth_type = trust", "one line"},
		{"pool_mode", "session", "pooler.mode"},
		{"auth_type", "trust", "not among"},
		{"logfile", "/tmp/x", "not among"},
		{"%include", "x", "not among"},
	} {
		if got := Fault(c.name, c.value); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s = %q: got %q, want %q", c.name, c.value, got, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for stored, want := range map[string]string{
		`{`:                             "settings",
		`{"format":2,"mode":"session"}`: "newer pgkeel",
		`{"format":1,"mode":"any"}`:     "mode",
		`{"format":1,"mode":"session","parameters":{"auth_type":"trust"}}`: "auth_type",
	} {
		if _, err := Parse([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a word of %q", stored, err, want)
		}
	}
}
