package admit

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/window"
)

// The bounds of a spec.
const (
	MaxInstances = 9
	// MaxName leaves room for the hash that Kubernetes appends to a StatefulSet's name in a label value.
	MaxName = 52

	minFailureTimeout = 500 * time.Millisecond
	maxFailureTimeout = 5 * time.Minute
	minRebuildAfter   = 5 * time.Second
	maxRebuildAfter   = 30 * 24 * time.Hour
	minWindow         = time.Minute
	maxWindow         = 7 * 24 * time.Hour

	maxWindows = 20
	// maxEntries bounds each collection that has no bound of its own.
	maxEntries = 100
)

var (
	// minSize holds an empty database with its first WAL, and catches a forgotten unit.
	minSize = resource.MustParse("128Mi")
	maxSize = resource.MustParse("1Pi")
	// These catch 512m written for 512Mi.
	minMemory       = resource.MustParse("64Mi")
	minPoolerMemory = resource.MustParse("32Mi")

	imageName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._:/-]{0,400}(@sha256:[0-9a-f]{64})?$`)
)

// Paths that several rules speak of.
var (
	Name      = Path{"metadata", "name"}
	Namespace = Path{"metadata", "namespace"}

	imagePath   = Path{"spec", "postgres", "image"}
	storagePath = Path{"spec", "storage"}
	walPath     = storagePath.child("wal")
)

// Cluster admits a PostgresCluster and fills in its defaults. A status in the document is ignored.
func Cluster(doc Document) (*api.PostgresCluster, Errors) {
	doc = maps.Clone(doc)
	delete(doc, "status")
	cluster := new(api.PostgresCluster)
	errs := Decode(doc, cluster)
	if errs != nil {
		return nil, errs
	}
	cluster.Spec = cluster.Spec.WithDefaults()
	errs.checkVersion(cluster.APIVersion)
	errs.checkClusterName(Name, cluster.Name)
	errs.checkNamespace(Namespace, cluster.Namespace)
	errs.checkLabels(Path{"metadata", "labels"}, cluster.Labels)
	errs.checkAnnotations(Path{"metadata", "annotations"}, cluster.Annotations)
	errs.checkSpec(cluster.Spec)
	errs.checkBackup(cluster.Spec.Backup)
	errs.checkOrigin(cluster.ID(), cluster.Spec)
	errs.checkContents(cluster.Spec)
	errs.checkConnections(cluster.ID(), cluster.Spec)
	errs.checkSecrets(cluster.ID(), cluster.Spec)
	if errs != nil {
		return nil, errs
	}
	return cluster, nil
}

func (e *Errors) checkVersion(apiVersion string) {
	if apiVersion != api.GroupVersion {
		e.add(Path{"apiVersion"}, "must be %s", api.GroupVersion)
	}
}

func (e *Errors) checkClusterName(at Path, name string) {
	switch {
	case name == "":
		e.add(at, "is required")
	case len(name) > MaxName:
		e.add(at, "has %d characters, and Kubernetes leaves room for %d", len(name), MaxName)
	case validation.IsDNS1035Label(name) != nil:
		e.add(at, "must be lower-case letters, digits and inner hyphens, and start with a letter")
	}
}

func (e *Errors) checkNamespace(at Path, namespace string) {
	switch {
	case namespace == "":
		e.add(at, "is required; set it in the file or in a kustomization")
	case validation.IsDNS1123Label(namespace) != nil:
		e.add(at, "must be up to 63 lower-case letters, digits and inner hyphens")
	}
}

func (e *Errors) checkLabels(at Path, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if validation.IsQualifiedName(key) != nil || validation.IsValidLabelValue(labels[key]) != nil {
			e.add(at.child(key), "is not a valid Kubernetes label")
		}
	}
}

func (e *Errors) checkAnnotations(at Path, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if validation.IsQualifiedName(strings.ToLower(key)) != nil {
			e.add(at.child(key), "is not a valid Kubernetes annotation")
		}
	}
}

func windowFault(_ string, w api.Window) string {
	if _, err := window.Parse(w); err != nil {
		return err.Error()
	}
	if d := w.Length.Duration; d < minWindow || d > maxWindow {
		return "needs a length from 1m to 168h"
	}
	return ""
}

func (e *Errors) checkSpec(spec api.Spec) {
	if n := *spec.Instances; n < 0 || n > MaxInstances {
		e.add(Path{"spec", "instances"}, "must be from 0 to %d", MaxInstances)
	}
	if d := spec.FailureTimeout.Duration; d < minFailureTimeout || d > maxFailureTimeout {
		e.add(Path{"spec", "failureTimeout"}, "must be from 500ms to 5m")
	}
	if d := spec.RebuildAfter.Duration; d < minRebuildAfter || d > maxRebuildAfter {
		e.add(Path{"spec", "rebuildAfter"}, "must be from 5s to 720h")
	}
	if spec.WhenRemoved != "" {
		checkChoice(e, Path{"spec", "whenRemoved"}, spec.WhenRemoved, api.FateOrphan, api.FateDestroy)
	}
	checkEach(e, Path{"spec", "maintenance"}, spec.Maintenance, maxWindows, windowFault)
	checkEach(e, Path{"spec", "postgres", "hba"}, spec.Postgres.HBA, maxEntries, hbaFault)
	e.checkPod(spec)
	e.checkImage(spec.Postgres.Image)
	e.checkParameters(spec.Postgres.Parameters)
	checkEach(e, Path{"spec", "postgres", "preload"}, spec.Postgres.Preload, maxEntries, libraryFault)
	e.checkStorage(spec.Storage)
	e.checkResources(Path{"spec", "resources"}, spec.Resources, minMemory)
}

func (e *Errors) checkImage(image string) {
	switch major, known := MajorVersion(image); {
	case image == "":
		e.add(imagePath, "is required")
	case !imageName.MatchString(image):
		e.add(imagePath, "must name an image, such as postgres:18")
	case known && (major < oldestMajor || major > newestMajor):
		e.add(imagePath, "must be PostgreSQL %d to %d", oldestMajor, newestMajor)
	}
}

func (e *Errors) checkVolume(at Path, size resource.Quantity, limit *resource.Quantity, class string) {
	switch {
	case size.IsZero():
		e.add(at.child("size"), "is required")
	case size.Cmp(minSize) < 0 || size.Cmp(maxSize) > 0:
		e.add(at.child("size"), "must be from %s to %s", &minSize, &maxSize)
	case limit != nil && (limit.Cmp(size) < 0 || limit.Cmp(maxSize) > 0):
		e.add(at.child("maxSize"), "must be from the size, %s, to %s", &size, &maxSize)
	}
	if class != "" && validation.IsDNS1123Subdomain(class) != nil {
		e.add(at.child("class"), "must be the name of a StorageClass")
	}
}

func (e *Errors) checkStorage(storage api.Storage) {
	e.checkVolume(storagePath, storage.Size, storage.MaxSize, storage.Class)
	if wal := storage.WAL; wal != nil {
		e.checkVolume(walPath, wal.Size, wal.MaxSize, wal.Class)
	}
	switch {
	case storage.Provisioner == "" && len(storage.Parameters) > 0:
		e.add(storagePath.child("parameters"), "need a provisioner")
	case storage.Provisioner == "":
	case storage.Class != "":
		e.add(storagePath.child("provisioner"), "cannot be given together with class")
	case validation.IsQualifiedName(strings.ToLower(storage.Provisioner)) != nil:
		e.add(storagePath.child("provisioner"), "must be the name of a provisioner")
	}
}

func (e *Errors) checkResources(at Path, resources corev1.ResourceRequirements, leastMemory resource.Quantity) {
	if len(resources.Claims) > 0 {
		e.add(at.child("claims"), "are not supported")
	}
	e.checkResourceList(at.child("limits"), resources.Limits, leastMemory)
	e.checkResourceList(at.child("requests"), resources.Requests, leastMemory)
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		if limit, ok := resources.Limits[name]; ok && limit.Cmp(resources.Requests[name]) < 0 {
			e.add(at.child("requests", string(name)), "must not exceed its limit")
		}
	}
}

func (e *Errors) checkResourceList(at Path, list corev1.ResourceList, leastMemory resource.Quantity) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		switch amount, at := list[name], at.child(string(name)); {
		case name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage:
			e.add(at, "unknown resource; use cpu, memory or ephemeral-storage")
		case amount.Sign() <= 0:
			e.add(at, "must be positive")
		case name == corev1.ResourceMemory && amount.Cmp(leastMemory) < 0:
			e.add(at, "must be at least %s", &leastMemory)
		}
	}
}
