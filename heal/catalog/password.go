package catalog

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/xdg-go/stringprep"
	"golang.org/x/text/unicode/norm"
)

const (
	scramIterations = 4096
	// A role can give itself any verifier, and one with more iterations is replaced without being checked.
	mostIterations = 1 << 17
)

var scram = regexp.MustCompile(`^SCRAM-SHA-256\$([1-9][0-9]{0,8}):([A-Za-z0-9+/]+={0,2})\$[A-Za-z0-9+/]{43}=:[A-Za-z0-9+/]{43}=$`)

func parseVerifier(text string) (salt []byte, iterations int, ok bool) {
	match := scram.FindStringSubmatch(text)
	if match == nil {
		return nil, 0, false
	}
	iterations, _ = strconv.Atoi(match[1]) // it is digits
	salt, err := base64.StdEncoding.DecodeString(match[2])
	return salt, iterations, err == nil
}

// verifierFor is what to store for a password: what is stored now, if that matches, because a new salt would break
// the logins that PgBouncer passes through. A password that is itself a verifier is stored as it is, as PostgreSQL does.
func verifierFor(password, stored string) (string, error) {
	if password == "" || strings.ContainsRune(password, 0) {
		return stored, errors.New("its password is empty or holds a NUL, and has not been set")
	}
	if _, _, ok := parseVerifier(password); ok {
		return password, nil
	}
	if salt, iterations, ok := parseVerifier(stored); ok && iterations <= mostIterations {
		if same, err := verifier(password, salt, iterations); err == nil && same == stored {
			return stored, nil
		}
	}
	fresh, err := verifier(password, []byte(rand.Text()), scramIterations)
	if err != nil {
		return stored, err
	}
	return fresh, nil
}

// verifier is a password as PostgreSQL stores it (RFC 7677). Only this goes into SQL, since it cannot be read back.
func verifier(password string, salt []byte, iterations int) (string, error) {
	salted, err := pbkdf2.Key(sha256.New, saslprep(password), salt, iterations, sha256.Size)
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
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, text(salt), text(stored[:]), text(key("Server Key"))), nil
}

// saslprep normalises a password as libpq does. That departs from RFC 4013 twice: it checks the characters before
// normalising them, and takes a password that fails the checks as it is.
func saslprep(password string) string {
	mapped := strings.Map(func(r rune) rune {
		const mongolianHyphen = 0x1806 // in table B.1 of the RFC, but not of the library
		if stringprep.TableC1_2.Contains(r) {
			return ' '
		}
		if _, void := stringprep.TableB1.Map(r); void || r == mongolianHyphen {
			return -1
		}
		return r
	}, password)
	checks := stringprep.Profile{Prohibits: stringprep.SASLprep.Prohibits, CheckBiDi: true}
	if _, err := checks.Prepare(mapped); err != nil || mapped == "" || !utf8.ValidString(password) {
		return password
	}
	return norm.NFKC.String(mapped)
}
