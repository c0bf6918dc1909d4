package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Prometheus is a real one, which finds and scrapes the site's pods each second.
type Prometheus struct {
	client       http.Client
	address, dir string
	process      *exec.Cmd
	began        time.Time
}

// Series is one result of a query, with its values in the order of time.
type Series struct {
	Metric map[string]string
	Values [][2]any
}

// Last is the latest value, as Prometheus writes it.
func (s Series) Last() string { return fmt.Sprint(s.Values[len(s.Values)-1][1]) }

// StartPrometheus starts one in the hub, with that scrape_configs section and that rule file.
func (r *Rig) StartPrometheus(ctx context.Context, scraping, rules string) (*Prometheus, error) {
	program, err := tools.Prometheus(ctx)
	if err != nil {
		return nil, err
	}
	free, err := r.Lab.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Prometheus{client: http.Client{Transport: &http.Transport{DialContext: r.Lab.Dial}}, address: free.Addr().String(), began: time.Now()}
	if p.dir, err = os.MkdirTemp("", "prometheus"); errors.Join(err, free.Close()) != nil {
		return nil, err
	}
	scraping = strings.NewReplacer("role: pod", "role: pod, kubeconfig_file: "+r.Lab.Kubeconfig, "[pgkeel-system, prod]", "["+SystemNamespace+", "+Namespace+"]").Replace(scraping)
	config := filepath.Join(p.dir, "prometheus.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n%s", rules, scraping), 0o600); err != nil {
		return nil, err
	}
	p.process = r.Lab.Command(ctx, program, "--config.file", config, "--storage.tsdb.path", p.dir,
		"--web.listen-address", p.address, "--log.level=error")
	p.process.Stderr = os.Stderr
	return p, p.process.Start()
}

// Stop ends it, and removes its data.
func (p *Prometheus) Stop() error {
	err := p.process.Process.Kill()
	_ = p.process.Wait() // it was killed
	p.client.CloseIdleConnections()
	return errors.Join(err, os.RemoveAll(p.dir))
}

// Now evaluates an expression at present.
func (p *Prometheus) Now(ctx context.Context, expression string) ([]Series, error) {
	now := time.Now()
	return p.query(ctx, expression, now, now)
}

// Ever evaluates an expression at each second since the start.
func (p *Prometheus) Ever(ctx context.Context, expression string) ([]Series, error) {
	return p.query(ctx, expression, p.began, time.Now())
}

func (p *Prometheus) query(ctx context.Context, expression string, from, to time.Time) ([]Series, error) {
	query := url.Values{"query": {expression}, "start": {from.Format(time.RFC3339Nano)}, "end": {to.Format(time.RFC3339Nano)}, "step": {"1"}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/api/v1/query_range?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []Series }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return nil, fmt.Errorf("%s: %s %s", expression, response.Status, answer.Error)
	}
	return answer.Data.Result, nil
}
