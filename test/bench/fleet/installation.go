//go:build linux

package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/webhook"
	"github.com/pgkeel/pgkeel/test/loopback"
)

const (
	webhookSecret = "the-benchmark"
	// patience ends a step that is stuck.
	patience = 10 * time.Minute
	// calm is how long nothing must happen for the fleet to count as settled.
	calm = 600 * time.Millisecond
)

// installation is one replica of the controller, with its namespace and its repository.
type installation struct {
	kubernetes
	manifests
	repository repository
	sync, heal *loopback.Program
	webhooks   string
}

func (b *bench) install(ctx context.Context, k kubernetes, namespace string) (in *installation, err error) {
	in = &installation{kubernetes: k, manifests: manifests{namespace: namespace, layout: oneEach}}
	if in.repository, err = b.newRepository(ctx, namespace); err != nil {
		return nil, err
	}
	addresses, err := loopback.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	in.webhooks = addresses[0].String()
	_, err = k.kubectl(ctx, "", "create", "namespace", namespace)
	if err := errors.Join(err, writeFiles(b.Dir, map[string]string{"secret/" + webhook.Key: webhookSecret})); err != nil {
		return nil, err
	}
	env := []string{"POD_NAME=pgkeel", "POD_NAMESPACE=" + namespace, "POD_IP=127.0.0.1"}
	if in.sync, err = k.Spawn(env, b.Program, "sync", "--namespaces", namespace, "--image=pgkeel:dev", "--git-url", in.repository.url,
		"--git-path=clusters", "--git-credentials", filepath.Join(b.Dir, "secret"), "--webhook-address", in.webhooks); err != nil {
		return nil, err
	}
	if in.heal, err = k.Spawn(env, b.Program, "heal", "--namespaces", namespace); err != nil {
		return nil, err
	}
	return in, await(ctx, "both containers to lead", func() (bool, error) {
		_, err := k.kubectl(ctx, "", "get", "leases", "pgkeel-sync", "pgkeel-heal", "--namespace", namespace)
		return err == nil, nil
	})
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
}

// change gives the clusters from one number up to another a new image, and makes those that are new.
// It returns the time from the webhook until the StatefulSet and the PostgresCluster of each show that image.
// The PostgresCluster is the last object that sync writes.
func (in *installation) change(ctx context.Context, from, to int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	in.minors = append(in.minors, make([]int, max(0, to-len(in.minors)))...)
	awaited := map[string]string{}
	for i := from; i < to; i++ {
		in.minors[i]++
		awaited["StatefulSet/"+clusterName(i)], awaited[api.KindCluster+"/"+clusterName(i)] = in.image(i), in.image(i)
	}
	sets, err := in.watch(ctx, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"})
	if err != nil {
		return 0, err
	}
	clusters, err := in.watch(ctx, schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.ResourceCluster})
	if err := errors.Join(err, in.repository.commit(ctx, in.files())); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := webhook.Send(ctx, in.webhooks, webhookSecret); err != nil {
		return 0, err
	}
	for len(awaited) > 0 {
		var event watch.Event
		select {
		case event = <-sets:
		case event = <-clusters:
		}
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok {
			return 0, fmt.Errorf("a watch ended with %d objects to go: %v", len(awaited), context.Cause(ctx))
		}
		if key := object.GetKind() + "/" + object.GetName(); awaited[key] == imageOf(object) {
			delete(awaited, key)
		}
	}
	return time.Since(start), in.settle(ctx)
}

// watch tells of changes from now on, until ctx ends.
func (in *installation) watch(ctx context.Context, resource schema.GroupVersionResource) (<-chan watch.Event, error) {
	client := dynamic.NewForConfigOrDie(in.Config).Resource(resource).Namespace(in.namespace)
	now, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: now.GetResourceVersion()})
	if err != nil {
		return nil, err
	}
	return watcher.ResultChan(), nil
}

func imageOf(object *unstructured.Unstructured) string {
	if containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "containers"); len(containers) > 0 {
		return fmt.Sprint(containers[0].(map[string]any)["image"])
	}
	image, _, _ := unstructured.NestedString(object.Object, "spec", "postgres", "image")
	return image
}

// settle waits until the status branch calls every cluster hibernated, and neither it nor Kubernetes changes.
func (in *installation) settle(ctx context.Context) error {
	return await(ctx, "the fleet to settle", func() (bool, error) {
		readme := func() string {
			text, _ := in.repository.git(ctx, nil, "show", "pgkeel/status:README.md") // there is none at first
			return text
		}
		page := readme()
		before, err := in.written()
		if time.Sleep(calm); err != nil || strings.Count(page, "| "+string(api.Hibernated)+" |") != len(in.minors) {
			return false, err
		}
		after, err := in.written()
		return after == before && readme() == page, err
	})
}

// memory is that of sync, its kustomize process and heal, in MB. They are one program, whose pages count once.
type memory struct{ total, program int }

func (m memory) String() string {
	return fmt.Sprintf("%d MB: %d of data, and %d of the program's file", m.total, m.total-m.program, m.program)
}

func (in *installation) memory() (memory, error) {
	pids := []string{fmt.Sprint(in.sync.Process.Pid), fmt.Sprint(in.heal.Process.Pid)}
	lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children") // the pattern is well formed
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		pids = append(pids, strings.Fields(string(children))...)
	}
	kibibytes := map[string]int{}
	for _, pid := range pids {
		rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		if err != nil {
			return memory{}, err
		}
		for line := range strings.Lines(string(rollup)) {
			var field string
			var size int
			if _, err := fmt.Sscan(line, &field, &size); err == nil {
				kibibytes[field] += size
			}
		}
	}
	return memory{kibibytes["Pss:"] * 1024 / 1e6, kibibytes["Pss_File:"] * 1024 / 1e6}, nil
}
