package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/test/rig"
)

type right struct{ resource, verb string }

// compareRights prints how often each right was used, and fails if the controller asked for one that it lacks.
func compareRights(ctx context.Context, r *rig.Rig) error {
	granted, err1 := grants(ctx, r)
	asked, err2 := requests(r.Lab.AuditLog())
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	byName := func(a, b right) int { return cmp.Or(cmp.Compare(a.resource, b.resource), cmp.Compare(a.verb, b.verb)) }
	slices.SortFunc(granted, byName)
	for i, right := range granted {
		if i == 0 || granted[i-1].resource != right.resource {
			fmt.Printf("\n%-26s", right.resource)
		}
		if asked[right] == 0 {
			fmt.Printf("  %s UNUSED", right.verb)
		} else {
			fmt.Printf("  %s %d", right.verb, asked[right])
		}
	}
	fmt.Println()
	var lacking error
	for _, right := range slices.SortedFunc(maps.Keys(asked), byName) {
		if !slices.Contains(granted, right) {
			lacking = errors.Join(lacking, fmt.Errorf("the controller asked to %s %s, which the chart does not grant", right.verb, right.resource))
		}
	}
	return lacking
}

func grants(ctx context.Context, r *rig.Rig) (all []right, err error) {
	rbac := r.Kube.RbacV1()
	wide, err1 := rbac.ClusterRoles().Get(ctx, rig.Release+"-"+rig.SystemNamespace, metav1.GetOptions{})
	home, err2 := rbac.Roles(rig.SystemNamespace).Get(ctx, rig.Release+"-leases", metav1.GetOptions{})
	databases, err3 := rbac.Roles(rig.Namespace).Get(ctx, rig.Release, metav1.GetOptions{})
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	for _, rule := range slices.Concat(wide.Rules, home.Rules, databases.Rules) {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				all = append(all, right{resource, verb})
			}
		}
	}
	return all, nil
}

// requests counts those of the controllers of all sites.
func requests(auditLog string) (map[right]int, error) {
	file, err := os.Open(auditLog)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	counts, lines := map[right]int{}, bufio.NewScanner(file)
	for lines.Scan() {
		var entry struct {
			Verb           string
			User           struct{ Username string }
			ObjectRef      struct{ Resource, Subresource string }
			ResponseStatus struct{ Code int }
		}
		// The last line may be half written.
		if json.Unmarshal(lines.Bytes(), &entry) != nil || !strings.HasSuffix(entry.User.Username, ":"+rig.Release) || entry.ObjectRef.Resource == "" {
			continue
		}
		resource := path.Join(entry.ObjectRef.Resource, entry.ObjectRef.Subresource)
		counts[right{resource, entry.Verb}]++
		if entry.Verb == "patch" && entry.ResponseStatus.Code == http.StatusCreated { // an apply that creates needs both
			counts[right{resource, "create"}]++
		}
	}
	return counts, lines.Err()
}
