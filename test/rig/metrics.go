package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

// Scrape fetches a pod's metrics, as Prometheus would.
func (r *Rig) Scrape(ctx context.Context, pod Pod, port int) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(pod.IP, strconv.Itoa(port))+"/metrics", nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DialContext: r.Lab.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("scraping %s: %w", pod.Name, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("scraping %s: %s: %s", pod.Name, response.Status, text)
	}
	return string(text), err
}
