package rig

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shortestSecret keeps a password such as "app" from being found everywhere.
const shortestSecret = 10

var (
	// secretKey tells the credentials in a Secret from its host names and certificates.
	secretKey = regexp.MustCompile(`(?i)password|token|secret|key|identity`)
	// secretForms give a credential away whatever its value, also once its Secret has changed or gone.
	secretForms = []string{"PRIVATE KEY-----", "SCRAM-SHA-256$", "AGE-SECRET-KEY-"}
)

// Leaks searches all that the site shows to those who may not read Secrets for what its Secrets hold: the pods'
// logs and metrics, Events, ConfigMaps, PostgresClusters and the whole history of the status branch.
// An error names the credential and the place. Searched is the number of credentials.
func (r *Rig) Leaks(ctx context.Context) (searched int, err error) {
	credentials, err := r.credentials(ctx)
	if err != nil {
		return 0, err
	}
	places, err := r.shown(ctx)
	for place, text := range places {
		for value, name := range credentials {
			quoted, _ := json.Marshal(value) // a string
			for _, form := range []string{value, string(quoted[1 : len(quoted)-1]), url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte(value))} {
				if strings.Contains(text, form) {
					err = errors.Join(err, fmt.Errorf("%s appears in %s", name, place))
					break
				}
			}
		}
	}
	return len(credentials) - len(secretForms), err
}

// credentials names each by its value. One of several lines counts line by line, since a log would break it up.
func (r *Rig) credentials(ctx context.Context) (map[string]string, error) {
	found := map[string]string{}
	for _, form := range secretForms {
		found[form] = fmt.Sprintf("%q", form)
	}
	for _, namespace := range []string{Namespace, SystemNamespace} {
		secrets, err := r.Kube.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, secret := range secrets.Items {
			for key, value := range secret.Data {
				for line := range strings.Lines(string(value)) {
					if line = strings.TrimSpace(line); secretKey.MatchString(key) && len(line) >= shortestSecret && !strings.HasPrefix(line, "-----") {
						found[line] = fmt.Sprintf("%s of the Secret %s/%s", key, namespace, secret.Name)
					}
				}
			}
		}
	}
	return found, nil
}

// shown is the text of each place.
func (r *Rig) shown(ctx context.Context) (places map[string]string, err error) {
	places = map[string]string{}
	if places["the status branch"], err = git(ctx, "-C", r.Git.bare, "log", "--patch", "--ignore-missing", StatusBranch, "--"); err != nil {
		return nil, err
	}
	for _, namespace := range []string{Namespace, SystemNamespace} {
		for kind, group := range map[string]string{"events": "api/v1", "configmaps": "api/v1", "pods": "api/v1", "postgresclusters": "apis/pgkeel.dev/v1"} {
			list, err := r.Kube.Discovery().RESTClient().Get().SetHeader("Accept", "application/json").AbsPath(group, "namespaces", namespace, kind).DoRaw(ctx)
			if err != nil {
				return nil, fmt.Errorf("listing %s: %w", kind, err)
			}
			places["the "+kind+" of "+namespace] = string(list)
		}
		pods, err := r.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			r.shownBy(ctx, pod, places)
		}
	}
	return places, nil
}

// shownBy adds what a pod shows. One that is starting, or is in another scenario's fault, shows nothing.
func (r *Rig) shownBy(ctx context.Context, pod corev1.Pod, places map[string]string) {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	for _, container := range pod.Spec.Containers {
		for _, previous := range []bool{false, true} {
			log, _ := r.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container.Name, Previous: previous}).DoRaw(ctx)
			places["the log of "+pod.Name] += string(log)
		}
		for _, port := range container.Ports {
			if strings.HasSuffix(port.Name, "metrics") && pod.Status.PodIP != "" {
				text, _ := r.Scrape(ctx, Pod{Name: pod.Name, IP: pod.Status.PodIP}, int(port.ContainerPort))
				places["the metrics of "+pod.Name] += text
			}
		}
	}
}
