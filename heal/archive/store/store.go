// Package store owns the objects in one folder of a bucket: reaching them, compressing and encrypting them, and
// putting a failure into words. It knows S3, and package clouds adds the others.
package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/pgkeel/pgkeel/policy/bucket"
)

// DefaultPatience is how long one call may take with all its attempts. No object is larger than about 4 MB.
const DefaultPatience = time.Minute

// ErrMissing says that the store has answered, and holds no such object.
var ErrMissing = errors.New("missing")

// Access says which bucket to open, and how.
type Access struct {
	bucket.Store
	Keys bucket.Keys
	// Patience is by default DefaultPatience.
	Patience time.Duration
}

// Driver opens a bucket by its name. It applies tune to the transport that it uses.
type Driver func(ctx context.Context, name string, access Access, tune func(*http.Transport)) (Bucket, error)

// Drivers are known by the scheme of their URLs.
var Drivers = map[string]Driver{"s3": openS3}

// Bucket is an open bucket.
type Bucket struct {
	*blob.Bucket
	// Put writes an object in one request.
	Put func(ctx context.Context, key string, content []byte) error
	// Remove deletes an object.
	Remove func(ctx context.Context, key string) error
	// Code is the store's own word for an error, if it gave one.
	Code func(error) string
	// Missing is its word for an object that is not there. If it has one, a 404 without it is a failure, as from a
	// proxy before a store that is restarting.
	Missing string
}

// Store is one folder of a bucket. Its keys are relative to that.
type Store struct {
	bucket Bucket
	prefix string
	access Access
	codec  *codec
}

// Open prepares to use a folder below the store's URL. It sends no request.
func Open(ctx context.Context, access Access, folder string) (*Store, error) {
	where, err := url.Parse(access.URL)
	if err != nil || Drivers[where.Scheme] == nil || where.Host == "" || where.User != nil || where.RawQuery != "" {
		return nil, errors.New("the store's URL must be s3://bucket/prefix, azblob://container/prefix or gs://bucket/prefix")
	}
	// To go on without a key that is declared would write in clear, or under another identity.
	if k := access.Keys; access.Encryption != nil && k.Identities == "" || access.Credentials != nil && k.Secret == "" || access.CA != nil && k.CA == "" {
		return nil, errors.New("the store's Secrets have not arrived")
	}
	access.Patience = cmp.Or(access.Patience, DefaultPatience)
	s := &Store{access: access, prefix: strings.TrimPrefix(path.Join(where.Path, folder), "/") + "/"}
	if s.codec, err = newCodec(access.Keys.Identities); err != nil {
		return nil, err
	}
	tune, err := access.tuning()
	if err != nil {
		return nil, err
	}
	if s.bucket, err = Drivers[where.Scheme](ctx, where.Host, access, tune); err != nil {
		return nil, errors.New("the store's settings do not work: " + s.scrub(err.Error()))
	}
	return s, nil
}

func (a Access) tuning() (func(*http.Transport), error) {
	var roots *x509.CertPool
	if a.Keys.CA != "" {
		// The public authorities stay, because a cloud identity comes from elsewhere than the store.
		var err error
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(a.Keys.CA, byteOrderMark))) {
			return nil, errors.New("the store's CA holds no certificate in PEM")
		}
	}
	return func(t *http.Transport) {
		t.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
		// On connections of their own, transfers do not wait for each other.
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(true)
		t.MaxIdleConnsPerHost, t.WriteBufferSize, t.ReadBufferSize = 32, 64<<10, 64<<10
		t.ResponseHeaderTimeout = a.Patience / 4
	}, nil
}

// Close frees what the store holds.
func (s *Store) Close() error { return s.bucket.Close() }

// call bounds one call, and puts its failure into words.
func (s *Store) call(ctx context.Context, do func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, s.access.Patience)
	defer cancel()
	err := do(bounded)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return s.explain(err)
}

// Put writes an object as it is.
func (s *Store) Put(ctx context.Context, key string, content []byte) error {
	return s.call(ctx, func(ctx context.Context) error { return s.bucket.Put(ctx, s.prefix+key, content) })
}

// Get reads an object as it is.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	var content bytes.Buffer
	err := s.get(ctx, key, &content)
	return content.Bytes(), err
}

func (s *Store) get(ctx context.Context, key string, content *bytes.Buffer) error {
	err := s.call(ctx, func(ctx context.Context) error {
		object, err := s.bucket.NewReader(ctx, s.prefix+key, nil)
		if err != nil {
			return err
		}
		defer object.Close()
		content.Grow(int(min(max(object.Size(), 0), largest)) + bytes.MinRead)
		_, err = content.ReadFrom(io.LimitReader(object, largest))
		return err
	})
	if errors.Is(err, ErrMissing) {
		return fmt.Errorf("%s is %w", key, ErrMissing)
	}
	return err
}

// Delete removes an object, if it is there.
func (s *Store) Delete(ctx context.Context, key string) error {
	err := s.call(ctx, func(ctx context.Context) error { return s.bucket.Remove(ctx, s.prefix+key) })
	if errors.Is(err, ErrMissing) {
		return nil
	}
	return err
}

// List gives the names of the objects and folders directly in a folder, in order.
func (s *Store) List(ctx context.Context, folder string) (names []string, err error) {
	err = s.list(ctx, folder, "/", func(key string) bool {
		names = append(names, path.Base(key))
		return true
	})
	return names, err
}

// Walk shows the key of each object anywhere below a folder, in order, for as long as visit wants more.
func (s *Store) Walk(ctx context.Context, folder string, visit func(key string) bool) error {
	return s.list(ctx, folder, "", visit)
}

func (s *Store) list(ctx context.Context, folder, delimiter string, visit func(key string) bool) error {
	options := &blob.ListOptions{Prefix: path.Join(s.prefix, folder) + "/", Delimiter: delimiter}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		err := s.call(ctx, func(ctx context.Context) (err error) {
			page, token, err = s.bucket.ListPage(ctx, token, 1000, options)
			return err
		})
		if errors.Is(err, ErrMissing) {
			return errNoBucket
		} else if err != nil {
			return err
		}
		for _, object := range page {
			// Some stores and tools show a folder as an object of its own.
			if object.Key != options.Prefix && !visit(strings.TrimPrefix(object.Key, s.prefix)) {
				return nil
			}
		}
	}
	return nil
}
