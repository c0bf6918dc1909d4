package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

const (
	// largest bounds what is read or unpacked, so that a foreign object cannot exhaust the pod's memory.
	largest = 8 << 20
	// window is as far back as compression looks. A smaller one is slower, since it is moved more often.
	window = 1 << 20

	ageMagic      = "age-encryption.org/"
	byteOrderMark = "\uFEFF"
)

// The reasons why an object that is there cannot be unpacked.
var (
	ErrDamaged = errors.New("damaged")
	ErrLocked  = errors.New("encrypted, and no age key that was given opens it")
)

type codec struct {
	encoder    *zstd.Encoder
	decoder    *zstd.Decoder
	identities []age.Identity
	recipient  age.Recipient // nil without encryption
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrow() *bytes.Buffer {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	return buffer
}

func newCodec(identities string) (*codec, error) {
	var c codec
	var encoding, decoding error
	cores := min(runtime.GOMAXPROCS(0), 8)
	c.encoder, encoding = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(cores))
	c.decoder, decoding = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(largest), zstd.WithDecoderConcurrency(cores))
	if err := errors.Join(encoding, decoding); err != nil || identities == "" {
		return &c, err
	}
	c.identities, _ = age.ParseIdentities(strings.NewReader(strings.TrimPrefix(identities, byteOrderMark))) // its error may quote a key
	if len(c.identities) > 0 {
		switch first := c.identities[0].(type) {
		case *age.X25519Identity:
			c.recipient = first.Recipient()
		case *age.HybridIdentity:
			c.recipient = first.Recipient()
		}
	}
	if c.recipient == nil {
		return nil, errors.New("the encryption key must be as age-keygen writes it: one AGE-SECRET-KEY on each line")
	}
	return &c, nil
}

// Pack writes an object as one zstd frame with a checksum, encrypted if there is a key, and gives its stored size.
func (s *Store) Pack(ctx context.Context, key string, content []byte) (int, error) {
	packed := borrow()
	defer buffers.Put(packed)
	*packed = *bytes.NewBuffer(s.codec.encoder.EncodeAll(content, packed.AvailableBuffer()))
	if s.codec.recipient != nil {
		sealed := borrow()
		defer buffers.Put(sealed)
		sealed.Grow(packed.Len() + 8<<10)
		seal, err := age.Encrypt(sealed, s.codec.recipient)
		if err != nil {
			return 0, err
		}
		if _, err := seal.Write(packed.Bytes()); errors.Join(err, seal.Close()) != nil {
			return 0, errors.New("encryption failed")
		}
		packed = sealed
	}
	return packed.Len(), s.Put(ctx, key, packed.Bytes())
}

// Unpack reads what Pack wrote, with or without encryption, into the buffer's space.
func (s *Store) Unpack(ctx context.Context, key string, buffer []byte) ([]byte, error) {
	packed := borrow()
	defer buffers.Put(packed)
	if err := s.get(ctx, key, packed); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(packed.Bytes(), []byte(ageMagic)) {
		opened := borrow()
		defer buffers.Put(opened)
		if err := s.codec.unseal(packed, opened); err != nil {
			return nil, fmt.Errorf("%s is %w", key, err)
		}
		packed = opened
	}
	content, err := s.codec.decoder.DecodeAll(packed.Bytes(), buffer[:0])
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %v", key, ErrDamaged, err)
	}
	return content, nil
}

func (c *codec) unseal(sealed, opened *bytes.Buffer) error {
	opened.Grow(sealed.Len() + bytes.MinRead)
	plain, err := age.Decrypt(sealed, c.identities...)
	if _, foreign := errors.AsType[*age.NoIdentityMatchError](err); foreign || len(c.identities) == 0 {
		return ErrLocked
	}
	if err == nil {
		_, err = opened.ReadFrom(plain)
	}
	if err != nil {
		return fmt.Errorf("%w: %v", ErrDamaged, err)
	}
	return nil
}
