package store

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"gocloud.dev/gcerrors"
)

var (
	errNoBucket = errors.New("the bucket does not exist")
	errIdentity = errors.New("the store has no credentials, and no cloud identity is to be had")
)

// hints say what to do about a store's own word for an error.
var hints = map[string]string{
	"InvalidAccessKeyId":           "it does not know the access key",
	"SignatureDoesNotMatch":        "the secret key is wrong",
	"PermanentRedirect":            "the bucket is in another region",
	"AuthorizationHeaderMalformed": "the bucket may be in another region",
	"RequestTimeTooSkewed":         "this machine's clock is off",
}

// explain gives the same words each time that the same thing is wrong, with no request ID or port in them, because
// they end up in commits.
func (s *Store) explain(err error) error {
	code := s.bucket.Code(err)
	network, broken := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	if certificate, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		cause, _, _ := strings.Cut(strings.TrimPrefix(certificate.Err.Error(), "x509: "), ": ")
		return errors.New("the store is not trusted: " + cause)
	}
	if name, is := errors.AsType[*net.DNSError](err); is {
		return errors.New("the name " + name.Name + " does not resolve")
	}
	switch {
	case errors.Is(err, errIdentity):
		return errIdentity
	case code == "NoSuchBucket" || code == "ContainerNotFound":
		return errNoBucket
	case hints[code] != "":
		return errors.New("the store refuses: " + hints[code])
	case code != "" && code == s.bucket.Missing, s.bucket.Missing == "" && gcerrors.Code(err) == gcerrors.NotFound:
		return ErrMissing
	case code != "":
		return errors.New("the store refuses: " + s.scrub(code))
	case errors.Is(err, context.DeadlineExceeded) || timeout != nil && timeout.Timeout():
		return errors.New("the store does not answer")
	case broken:
		return errors.New("the store cannot be reached: " + innermost(network).Error())
	}
	return errors.New("the store fails: " + s.scrub(innermost(err).Error()))
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// scrub makes one short line of a library's or a server's text, without the keys.
func (s *Store) scrub(text string) string {
	for _, key := range []string{s.access.Keys.Secret, s.access.Keys.ID} {
		if key != "" {
			text = strings.ReplaceAll(text, key, "***")
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	return strings.ToValidUTF8(text[:min(len(text), 200)], "")
}
