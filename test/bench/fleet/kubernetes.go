//go:build linux

package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pgkeel/pgkeel/test/loopback"
)

const (
	crdFile = "charts/pgkeel/files/pgkeel.dev_postgresclusters.yaml"
	// auditPolicy logs each request that would write, dry runs too, except for leader election.
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, resources: [{group: coordination.k8s.io}]}
- {level: Metadata, users: [admin], verbs: [create, update, patch, delete, deletecollection]}
`
	storageClass = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: disks.example.com
volumeBindingMode: WaitForFirstConsumer
`
	// appliers is how many kubectl run at once for the baseline.
	appliers = 8
)

type kubernetes struct{ *loopback.Plane }

func startKubernetes(ctx context.Context, dir string) (kubernetes, error) {
	if err := writeFiles(dir, map[string]string{"audit.yaml": auditPolicy}); err != nil {
		return kubernetes{}, err
	}
	p, err := loopback.Start(ctx, dir, "--audit-policy-file", filepath.Join(dir, "audit.yaml"),
		"--audit-log-path", filepath.Join(dir, "audit.log"), "--audit-log-maxsize=1000")
	if err != nil {
		return kubernetes{}, err
	}
	k := kubernetes{p}
	if _, err = k.kubectl(ctx, storageClass, "create", "-f", "-", "-f", crdFile); err == nil {
		_, err = k.kubectl(ctx, "", "wait", "--for=condition=Established", "-f", crdFile)
	}
	if err != nil {
		return k, errors.Join(err, k.Stop())
	}
	return k, nil
}

func (k kubernetes) kubectl(ctx context.Context, input string, args ...string) (string, error) {
	return run(ctx, strings.NewReader(input), "kubectl", append(args, "--kubeconfig", k.Kubeconfig, "--cache-dir", filepath.Join(k.Dir, "cache"))...)
}

// written grows with each write.
func (k kubernetes) written() (int64, error) {
	info, err := os.Stat(filepath.Join(k.Dir, "audit.log"))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// writesDuring counts the writes that arrive while something is done.
func (k kubernetes) writesDuring(do func()) (int, error) {
	before, err := k.written()
	if err != nil {
		return 0, err
	}
	do()
	log, err := os.ReadFile(filepath.Join(k.Dir, "audit.log"))
	if err != nil {
		return 0, err
	}
	return bytes.Count(log[before:], []byte("\n")), nil
}

// copyObjects is the baseline: kubectl applies, in another namespace, the objects that sync made in one.
func (k kubernetes) copyObjects(ctx context.Context, from, to string) (took time.Duration, objects int, err error) {
	out, err := k.kubectl(ctx, "", "get", "statefulsets,services,poddisruptionbudgets,secrets,configmaps,postgresclusters",
		"--namespace", from, "--output=json", "--show-managed-fields")
	if err != nil {
		return 0, 0, err
	}
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON([]byte(out)); err != nil {
		return 0, 0, err
	}
	shares := make([][]any, appliers)
	for _, object := range list.Items {
		if strings.Contains(fmt.Sprint(object.GetManagedFields()), "pgkeel-sync") {
			shares[objects%appliers] = append(shares[objects%appliers], asManifest(object))
			objects++
		}
	}
	var group errgroup.Group
	start := time.Now()
	for _, share := range shares {
		group.Go(func() error {
			input, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": share})
			if err == nil {
				_, err = k.kubectl(ctx, string(input), "apply", "--server-side", "--namespace", to, "-f", "-")
			}
			return err
		})
	}
	err = group.Wait()
	return time.Since(start), objects, err
}

func asManifest(live unstructured.Unstructured) map[string]any {
	delete(live.Object, "status")
	live.Object["metadata"] = map[string]any{"name": live.GetName(), "labels": live.GetLabels(), "annotations": live.GetAnnotations()}
	if address, _, _ := unstructured.NestedString(live.Object, "spec", "clusterIP"); address != "None" {
		unstructured.RemoveNestedField(live.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(live.Object, "spec", "clusterIPs")
	}
	return live.Object
}
