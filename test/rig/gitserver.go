package rig

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
	"time"

	"github.com/pgkeel/pgkeel/test/lab"
)

const (
	gitPort    = "8418"
	gitAddress = lab.HubIP + ":" + gitPort
	serveGit   = "serve-git"
)

// serveGitIfAsked turns this process into the Git server, which is a process of its own so as to last as long as the lab.
func serveGitIfAsked() {
	if len(os.Args) != 3 || os.Args[1] != serveGit {
		return
	}
	backend := &cgi.Handler{
		Path: lab.Tool("git"),
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + os.Args[2], "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := &http.Server{Addr: gitAddress, Handler: unchunked(backend), ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

// unchunked gives each request a length: CGI needs one, and git sends large pushes without.
func unchunked(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		next.ServeHTTP(w, r)
	}
}
