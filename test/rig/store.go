package rig

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/s3"
)

// store starts the S3 server that all of this process's clusters share. It runs outside the lab, and so outlives it.
func (r *Rig) store(ctx context.Context) (_ *s3.Server, err error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	if r.s3 != nil {
		return r.s3, nil
	}
	if r.s3Dir, err = os.MkdirTemp(tools.Home(), "store-"); err != nil {
		return nil, err
	}
	r.say("starting an S3 store")
	r.s3, err = s3.Start(ctx, r.s3Dir)
	return r.s3, err
}

func (r *Rig) closeStore() error {
	if r.s3 != nil {
		r.s3.Stop()
	}
	return os.RemoveAll(r.s3Dir)
}

// Mood is how a Gate treats requests.
type Mood int32

// The moods.
const (
	Sound    Mood = iota
	Hanging       // no answer comes until the mood changes
	Refusing      // every request is denied
	Damaging      // every large file comes back with one byte changed
	Losing        // every large file is said not to exist
)

// largeFile tells data from the small files that describe it.
const largeFile = 64 << 10

// Gate is a way from pods to the store. With one for each cluster, the store can fail for that cluster alone.
type Gate struct {
	// Endpoint is what a spec names.
	Endpoint string
	// CA is the authority of a gate that speaks TLS.
	CA []byte

	rig     *Rig
	address string
	tls     *tls.Config
	proxy   *httputil.ReverseProxy
	server  *http.Server
	mood    atomic.Int32
	read    atomic.Int64
}

// OpenGate opens a gate at the hub's address. The first call starts the store.
func (r *Rig) OpenGate(ctx context.Context, secure bool) (*Gate, error) {
	store, err := r.store(ctx)
	if err != nil {
		return nil, err
	}
	g := &Gate{rig: r, address: lab.HubIP + ":0"}
	g.proxy = &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			// The rest stays as it is, because it is signed.
			request.Out.URL.Scheme, request.Out.URL.Host, request.Out.URL.RawQuery = "http", store.Address, request.In.URL.RawQuery
		},
		Transport:      &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16},
		ModifyResponse: g.deliver,
		ErrorLog:       log.New(io.Discard, "", 0), // killed clients are routine here
	}
	endpoint := url.URL{Scheme: "http"}
	if secure {
		chain, key, failure := cert.GenerateSelfSignedCertKey(lab.HubIP, nil, nil)
		pair, err := tls.X509KeyPair(chain, key)
		if err := errors.Join(failure, err); err != nil {
			return nil, err
		}
		endpoint.Scheme, g.CA, g.tls = "https", chain, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	err = g.Reopen()
	endpoint.Host = g.address
	g.Endpoint = endpoint.String()
	return g, err
}

// Reopen listens at the same address again, after Close.
func (g *Gate) Reopen() error {
	listener, err := g.rig.Lab.Listen(g.address)
	if err != nil {
		return err
	}
	g.address = listener.Addr().String()
	if g.tls != nil {
		listener = tls.NewListener(listener, g.tls)
	}
	server := &http.Server{Handler: http.HandlerFunc(g.serve), ReadHeaderTimeout: time.Minute, ErrorLog: g.proxy.ErrorLog}
	g.server = server
	go func() { _ = server.Serve(listener) }() // it ends with Close
	return nil
}

// Close ends the gate and its connections.
func (g *Gate) Close() error { return g.server.Close() }

// Set changes the mood.
func (g *Gate) Set(mood Mood) { g.mood.Store(int32(mood)) }

// Read is how many bytes of large files have been fetched through the gate.
func (g *Gate) Read() int64 { return g.read.Load() }

func (g *Gate) is(mood Mood) bool { return Mood(g.mood.Load()) == mood }

func (g *Gate) serve(w http.ResponseWriter, request *http.Request) {
	for g.is(Hanging) {
		if Sleep(request.Context(), pollInterval) != nil {
			return
		}
	}
	if g.is(Refusing) {
		http.Error(w, s3Error("AccessDenied"), http.StatusForbidden)
		return
	}
	g.proxy.ServeHTTP(w, request)
}

func s3Error(code string) string {
	return fmt.Sprintf("<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
}

func (g *Gate) deliver(response *http.Response) error {
	listing := response.Request.URL.Query().Has("list-type")
	if response.Request.Method != http.MethodGet || response.ContentLength < largeFile || listing {
		return nil
	}
	g.read.Add(response.ContentLength)
	if !g.is(Damaging) && !g.is(Losing) {
		return nil
	}
	content, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	// A file that rotted in the store would come with no checksum to say so.
	response.Header = http.Header{"Content-Range": response.Header["Content-Range"], "Last-Modified": response.Header["Last-Modified"]}
	if content[len(content)/2] ^= 1; g.is(Losing) {
		response.StatusCode, content = http.StatusNotFound, []byte(s3Error("NoSuchKey"))
	}
	response.Header.Set("Content-Length", fmt.Sprint(len(content)))
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(content)), int64(len(content))
	return nil
}
