// Package metrics owns the Prometheus endpoint of each pgkeel process. Figures are derived when a scrape asks for
// them, so they cost nothing while nobody does. It imports nothing of Kubernetes, so that the agent can use it.
package metrics

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// The labels by which series are joined. A database cluster's is not "cluster", which many give to Kubernetes.
const (
	Namespace = "namespace"
	Cluster   = "pg_cluster"
	Pod       = "pod"
	// Installation is the namespace of the controller.
	Installation = "installation"
	// Part is sync, heal or agent.
	Part = "part"
)

// Family is the series of one name.
type Family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge declares a figure that goes up and down.
func Gauge(name, help string, labels ...string) Family {
	return Family{prometheus.NewDesc("pgkeel_"+name, help, labels, nil), prometheus.GaugeValue}
}

// Counter declares a figure that only grows.
func Counter(name, help string, labels ...string) Family {
	return Family{prometheus.NewDesc("pgkeel_"+name, help, labels, nil), prometheus.CounterValue}
}

// Scrape takes the samples of one request.
type Scrape chan<- prometheus.Metric

// Add gives a sample, with a value for each of the family's labels.
func (s Scrape) Add(f Family, value float64, labels ...string) {
	valid := make([]string, len(labels))
	for i, label := range labels {
		valid[i] = strings.ToValidUTF8(label, "\uFFFD") // a database's name may be in any encoding
	}
	sample, err := prometheus.NewConstMetric(f.desc, f.kind, value, valid...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(f.desc, err)
	}
	s <- sample
}

// Flag gives 1 or 0.
func (s Scrape) Flag(f Family, set bool, labels ...string) {
	var value float64
	if set {
		value = 1
	}
	s.Add(f, value, labels...)
}

// Time gives seconds since 1970, and nothing for the zero time.
func (s Scrape) Time(f Family, t time.Time, labels ...string) {
	if !t.IsZero() {
		s.Add(f, float64(t.UnixMilli())/1000, labels...)
	}
}

// Endpoint serves the figures of the process, and those of one source. A nil Endpoint serves nothing.
type Endpoint struct {
	source atomic.Pointer[func(Scrape)]
}

// Offer has scrapes ask the source, which they may do at the same time, until it is withdrawn.
func (e *Endpoint) Offer(source func(Scrape)) (withdraw func()) {
	if e == nil {
		return func() {}
	}
	e.source.Store(&source)
	return func() { e.source.CompareAndSwap(&source, nil) }
}

// Describe promises no families, because those of a source come and go.
func (*Endpoint) Describe(chan<- *prometheus.Desc) {}

// Collect asks the source.
func (e *Endpoint) Collect(samples chan<- prometheus.Metric) {
	if source := e.source.Load(); source != nil {
		(*source)(samples)
	}
}

// Serve answers at /metrics until the context ends. Every series gets the labels.
func Serve(ctx context.Context, listener net.Listener, labels map[string]string) *Endpoint {
	e, registry := new(Endpoint), prometheus.NewRegistry()
	prometheus.WrapRegistererWith(labels, registry).MustRegister(e,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ErrorHandling: promhttp.ContinueOnError,
		// Enough for a pair of Prometheus servers and a person. Anyone can ask, and none may crowd the database.
		MaxRequestsInFlight: 3,
		DisableCompression:  true, // a compressor takes more memory than the answer
	}))
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) && ctx.Err() == nil {
			slog.Error("the metrics are not served", "error", err)
		}
	}()
	return e
}
