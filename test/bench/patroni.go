package bench

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

//go:embed patroni.yaml
var patroniManifest string

const (
	patroniNamespace = "patroni"
	patroniCluster   = "peer"
)

type patroni struct {
	rig *rig.Rig
	api *http.Client
}

func deployPatroni(ctx context.Context, r *rig.Rig) (*patroni, error) {
	archive, err := lab.Image(ctx, image.Patroni)
	if err != nil {
		return nil, err
	}
	if err := r.LoadOnce(ctx, archive); err != nil {
		return nil, err
	}
	api := &http.Client{Transport: &http.Transport{DialContext: r.Lab.Dial, DisableKeepAlives: true}}
	return &patroni{r, api}, r.Apply(ctx, strings.Replace(patroniManifest, "PROVISIONER", lab.Provisioner, 1))
}

// healthy asks each member for its own state, because what they have published of each other may be from before a fault.
func (p *patroni) healthy(ctx context.Context) ([]rig.Pod, error) {
	pods, err := p.rig.Pods(ctx, patroniNamespace, "app="+patroniCluster, "patroni")
	if err != nil {
		return nil, err
	}
	if err := rig.AllReady(pods, 3); err != nil {
		return nil, err
	}
	leaders, err := p.rig.Endpoints(ctx, patroniNamespace, patroniCluster)
	if err != nil {
		return nil, err
	}
	leader := slices.IndexFunc(pods, func(pod rig.Pod) bool { return slices.Contains(leaders, pod.Name) })
	if leader < 0 {
		return nil, fmt.Errorf("%s has no leader", patroniCluster)
	}
	pods[0], pods[leader] = pods[leader], pods[0]
	var status struct{ Replication []struct{ State string } }
	if err := p.call(ctx, http.MethodGet, pods[0], "/primary", "", &status); err != nil {
		return nil, err
	}
	if r := status.Replication; len(r) != 2 || r[0].State != "streaming" || r[1].State != "streaming" {
		return nil, fmt.Errorf("the standbys of %s are %v", pods[0].Name, r)
	}
	if p.call(ctx, http.MethodGet, pods[1], "/synchronous", "", nil) != nil {
		pods[1], pods[2] = pods[2], pods[1]
	}
	if err := p.call(ctx, http.MethodGet, pods[1], "/synchronous", "", nil); err != nil {
		return nil, err
	}
	return pods, p.call(ctx, http.MethodGet, pods[2], "/asynchronous", "", nil)
}

func (p *patroni) door(ctx context.Context) (door, error) {
	ip, err := p.rig.ServiceIP(ctx, patroniNamespace, patroniCluster)
	return door{ledger.Login{User: "postgres", Password: "bench", Database: "postgres"}, patroniNamespace, patroniCluster, ip}, err
}

func (p *patroni) switchOver(ctx context.Context, from, to rig.Pod) error {
	return p.call(ctx, http.MethodPost, from, "/switchover", fmt.Sprintf(`{"leader": %q, "candidate": %q}`, from.Name, to.Name), nil)
}

func (p *patroni) rest(context.Context) error { return nil }

func (p *patroni) steps(context.Context, time.Time) (string, error) { return "", nil }

func (p *patroni) call(ctx context.Context, method string, pod rig.Pod, path, body string, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+net.JoinHostPort(pod.IP, "8008")+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := p.api.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s of %s: %s: %s", path, pod.Name, response.Status, answer)
	case into != nil:
		return json.Unmarshal(answer, into)
	}
	return nil
}
