//go:build linux

package controller_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	requestField   = ".spec.resources.requests.storage"
	editionField   = `.metadata.annotations.pgkeel\.dev/storage`
	policyField    = ".spec.persistentVolumeReclaimPolicy"
	supersededFlag = `.metadata.labels.pgkeel\.dev/superseded`
	templates      = ".spec.volumeClaimTemplates[*]"
)

// bind gives an instance's claim a volume, and waits for sync to retain it.
func (s *site) bind(claim, suffix string) string {
	s.t.Helper()
	volume := s.provision(claim, suffix, "Delete")
	s.awaitField("pv/"+volume, policyField, "Retain")
	return volume
}

// provision gives a claim a volume as a provisioner would, or with the suffix -static as a person would.
func (s *site) provision(claim, suffix, policy string) string {
	s.t.Helper()
	volume, annotations := s.shop.Namespace+"-"+claim+suffix, "{pv.kubernetes.io/provisioned-by: disks.example.com}"
	if suffix == "-static" {
		annotations = "{}"
	}
	s.awaitField("pvc/"+claim, ".status.phase", "Pending")
	facts := strings.Split(s.get("pvc/"+claim, ".spec.storageClassName},{.metadata.uid},{"+requestField), ",")
	s.kubectl("create -f -", fmt.Sprintf(`apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s, annotations: %[2]s}
spec:
  capacity: {storage: %[7]s}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: %[8]s
  storageClassName: %[5]s
  csi: {driver: disks.example.com, volumeHandle: %[1]s}
  claimRef: {namespace: %[3]s, name: %[4]s, uid: "%[6]s"}
`, volume, annotations, s.shop.Namespace, claim, facts[0], facts[1], facts[2], policy))
	s.awaitField("pvc/"+claim, ".status.phase", "Bound")
	return volume
}

// discard does what heal does to give an instance a new claim.
func (s *site) discard(pod string) {
	s.t.Helper()
	s.kubectl("delete --wait=false pvc/" + names.Claim(pod))
	await(s.t, "a new claim", func() bool {
		s.kubectl("delete --ignore-not-found pod/" + pod)
		return s.get("pvc/"+names.Claim(pod), ".status.phase") == "Pending"
	})
}

// measure has heal report the same data volume for each instance.
func (s *site) measure(size int64, used int) {
	for i := range s.health.Instances {
		s.health.Instances[i].Volumes = map[string]api.Volume{names.DataVolume: {Size: size, Used: used, Fsync: "1ms"}}
	}
	s.answer()
}

func testGrowth(t *testing.T, s *site) {
	s.born()
	s.bind("data-shop-0", "")
	s.kubectl(`patch sts/shop -p {"metadata":{"finalizers":["example.com/wait"]},"spec":{"replicas":4}}`)
	s.awaitField("pod/shop-3", ".status.phase", "Pending")
	const pods, identity = "pods -l pgkeel.dev/cluster=shop", ".items[*].metadata.uid"
	before, revision := s.get(pods, identity), s.get("sts/shop", ".status.updateRevision")

	// The leader dies between deleting the StatefulSet and creating the next.
	s.push(specFile, s.spec("1Gi", "2Gi"))
	await(t, "the deletion", func() bool { return s.get("sts/shop", ".metadata.deletionTimestamp") != "" })
	s.want("pvc/data-shop-0", requestField, "2Gi")
	s.awaitField("sts/shop", ".metadata.finalizers[*]", "example.com/wait")
	s.stop()
	s.kubectl(`patch sts/shop --type=merge -p {"metadata":{"finalizers":null}}`)
	s.awaitField("sts/shop", ".metadata.name", "")
	s.start()
	s.awaitField("sts/shop", templates+requestField, "2Gi")
	s.awaitField("sts/shop", ".status.updateRevision", revision)
	s.want("sts/shop", ".spec.replicas", "4")
	s.want("sts/shop", templates+editionField, "1")
	s.want(pods, identity, before)
	s.bind("data-shop-1", "")
	s.awaitField("pvc/data-shop-1", requestField, "2Gi")

	s.push(specFile, s.spec("1Gi", "2Gi, maxSize: 4Gi"))
	s.awaitAccepted("the limit", func(a api.Accepted) bool { return a.Spec.Storage.MaxSize != nil })
	s.measure(2<<30, 85)
	s.hear("shop: growing the data volumes from 2Gi to 3Gi: shop-0 is 85% full")
	s.awaitField("sts/shop", templates+requestField, "3Gi")
	s.want("pvc/data-shop-1", requestField, "3Gi")
	s.want("pgc/shop", ".status.instances[0].volumes.data.used", "85")

	s.push("clusters/fixed.yaml", s.spec("name: shop", "name: fixed", "1Gi", "1Gi, class: fixed"))
	s.awaitField("pvc/data-fixed-2", ".spec.storageClassName", "fixed")
	s.push("clusters/fixed.yaml", s.spec("name: shop", "name: fixed", "1Gi", "2Gi, class: fixed"))
	s.hear("StorageClass fixed does not let volumes grow")

	// Before any volume exists, another class simply takes the place of the first.
	s.push("clusters/fixed.yaml", s.spec("name: shop", "name: fixed", "1Gi", "1Gi, provisioner: nfs.example.com"))
	s.hear("is NFS or the like")
	s.awaitField("pvc/data-fixed-2", editionField, "2")
}

func testFreeing(_ *testing.T, s *site) {
	s.born()
	dynamic, static, foreign := s.bind("data-shop-0", ""), s.bind("data-shop-1", "-static"), s.bind("data-shop-2", "")
	s.health.Instances[2].Foreign = true
	s.answer()
	s.awaitField("pv/"+foreign, `.metadata.annotations.pgkeel\.dev/keep`, "it held other data")
	s.health.Instances[2].Foreign = false
	s.answer()
	for _, instance := range s.health.Instances {
		s.discard(instance.Name)
		s.bind(names.Claim(instance.Name), "-new")
	}
	s.answer("Ready, but nothing was cloned")
	s.hear("nothing was cloned")
	s.want("pv/"+dynamic, policyField, "Retain")

	for i := range s.health.Instances {
		s.health.Instances[i].Repaired = time.Now()
	}
	s.answer()
	s.awaitField("pv/"+dynamic, policyField, "Delete")
	s.hear("warning: volume " + static + " is no longer used")
	for _, volume := range []string{static, foreign} {
		s.awaitField("pv/"+volume, supersededFlag, "true")
		s.want("pv/"+volume, policyField, "Retain")
	}
}

// testMoveAndDeletedNamespace loses the namespace with one instance moved to new volumes and two to go.
func testMoveAndDeletedNamespace(t *testing.T, s *site) {
	s.born()
	volumes := []string{s.bind("data-shop-0", "-static"), s.bind("data-shop-1", ""), s.bind("data-shop-2", "")}
	s.health.Primary = "shop-1"
	s.measure(1<<30, 50)
	s.push(specFile, s.spec("1Gi", "512Mi"))
	s.hear("the data would not fit")
	s.push(specFile, s.spec("1Gi", "2Gi, wal: {size: 512Mi, class: fixed}"))
	s.awaitField("sts/shop", templates+editionField, "2 2")
	s.want("sts/shop", `.spec.template.spec.containers[0].volumeMounts[?(@.name=="wal")].mountPath`, names.WALDir)

	stale := volumes[0]
	s.discard("shop-0")
	volumes[0] = s.bind("data-shop-0", "-new")
	volumes = append(volumes, s.bind("wal-shop-0", ""))
	s.health.Instances[0].Repaired = time.Now()
	s.answer()
	s.awaitField("pv/"+stale, supersededFlag, "true")

	s.kubectl("delete namespace " + s.shop.Namespace)
	s.restart()
	s.hear("pgkeel has no access to namespace")
	s.install()
	const claims = "pvc data-shop-0 data-shop-1 data-shop-2 wal-shop-0"
	s.awaitField(claims, ".items[*].status.phase", "Bound Bound Bound Bound")
	s.awaitField("sts/shop", templates+editionField, "2 2")
	s.want(claims, ".items[*].spec.volumeName", strings.Join(volumes, " "))
	s.want(claims, ".items[*]"+editionField, "2 1 1 2")
	s.want(claims, ".items[*]"+requestField, "2Gi 1Gi 1Gi 512Mi")
	s.want("sts/shop", ".spec.replicas", "3")
	if birth := s.accepted().Birth; birth.Allowed || birth.SystemID != systemID {
		t.Errorf("birth: %+v", birth)
	}
}
