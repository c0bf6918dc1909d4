package postgres

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/policy/names"
)

const scramIterations = 4096

// verifier is a password as PostgreSQL stores it (RFC 7677). Only this goes into SQL: it cannot be read back, and
// holds no character that needs quoting.
func verifier(password string, salt []byte) (string, error) {
	salted, err := pbkdf2.Key(sha256.New, password, salt, scramIterations, sha256.Size)
	if err != nil {
		return "", err
	}
	key := func(purpose string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	stored := sha256.Sum256(key("Client Key"))
	text := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", scramIterations, text(salt), text(stored[:]), text(key("Server Key"))), nil
}

func passwordStatement(password string) (string, error) {
	stored, err := verifier(password, []byte(rand.Text()))
	return fmt.Sprintf("alter role %s password '%s'", names.App, stored), err
}

// SetPassword gives the application's role that password, unless it has it.
func (s *Session) SetPassword(ctx context.Context, password string) error {
	role, err := row[struct{ Stored string }](ctx, s, `select coalesce(rolpassword, '') from pg_authid where rolname = $1`, names.App)
	if err != nil {
		return err
	}
	if fields := strings.FieldsFunc(role.Stored, func(r rune) bool { return r == '$' || r == ':' }); len(fields) > 2 {
		salt, _ := base64.StdEncoding.DecodeString(fields[2]) // what does not decode does not match
		if same, err := verifier(password, salt); err != nil || same == role.Stored {
			return err
		}
	}
	statement, err := passwordStatement(password)
	if err != nil {
		return err
	}
	return s.exec(ctx, statement)
}
