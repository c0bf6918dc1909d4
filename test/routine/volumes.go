package routine

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These are about where volumes come from, and pods that get none.
var _ = register([]Scenario{
	{Name: "static-volumes", spec: "instances: 2", prepare: func(s *scene) { s.useStaticVolumes("n1", "n2", "n3") }, play: func(s *scene) {
		standby := s.Standbys[0]
		old := s.volume(names.DataVolume, standby)
		s.expect(old.static, "%s was provisioned", old.name)
		s.operate(api.Rebuild, "instance: "+standby.Name)
		s.awaitReplaced(old)
		s.expectNoFailover()
		s.said("warning: ", old.name, "no longer used")
	}},
	// The default class binds at once, and knows nothing of the pod.
	{Name: "zones", spec: inZones("zone-2, zone-3, zone-4"), play: func(s *scene) {
		var nodes []string
		for _, pod := range s.Pods() {
			v := s.volume(names.DataVolume, pod)
			s.expect(v.node == pod.Node && pod.Node != "n1", "%s is on %s, and its volume on %s", pod.Name, pod.Node, v.node)
			s.expect(!slices.Contains(nodes, pod.Node), "two instances share the zone of %s", pod.Node)
			nodes = append(nodes, pod.Node)
			s.Do(func() error {
				class, err := s.Rig.Kube.StorageV1().StorageClasses().Get(s.Ctx, v.class, metav1.GetOptions{})
				if err != nil {
					return err
				}
				return unless(*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer, "class %s binds at once", v.class)
			})
		}
	}},
	{Name: "stuck-provisioning", play: func(s *scene) {
		const provisioner = "example.com/absent"
		s.change("storage: {class: " + s.class("barren", provisioner) + "}")
		s.said("provision", provisioner)
		s.AwaitCommit()
		s.change("storage: {class: null}")
		s.expectNoFailover()
	}},
	{Name: "stuck-mounting", spec: "instances: 1", prepare: func(s *scene) { s.useStaticVolumes("n1") }, play: func(s *scene) {
		hollow := s.offer("n2")
		s.change("instances: 2")
		s.said(s.Cluster.Pod(1), "mount", "does not exist")
		s.AwaitCommit()
		s.format(hollow)
		s.expectNoFailover()
	}},
	{Name: "stuck-attaching", spec: "instances: 1", prepare: func(s *scene) { s.useStaticVolumes("n1") }, play: (*scene).failToAttach},
})

const driverlessVolume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  storageClassName: %s
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: absent.example.com, volumeHandle: %[1]s}
`

func (s *scene) failToAttach() {
	// Kubernetes waits two minutes for a driver before it says so, which is no wait on pgkeel.
	const unnoticed = 110 * time.Second
	name, pod := s.Cluster.Name+"-csi", s.Cluster.Pod(1)
	s.OnLift(func() { s.Kubectl("delete", "persistentvolume", name, "--wait=false", "--ignore-not-found") })
	s.apply(fmt.Sprintf(driverlessVolume, name, s.Cluster.Name+"-"+staticSuffix))
	s.change("instances: 2")
	s.Hold(unnoticed)
	s.said(pod, "(attach)", "absent.example.com")
	s.AwaitCommit()
	s.change("instances: 1")
	s.expectNoFailover()
	s.Kubectl("delete", "persistentvolumeclaim", names.Claim(pod), "--namespace", rig.Namespace, "--ignore-not-found")
}

func inZones(list string) string {
	return fmt.Sprintf(`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}`, corev1.LabelTopologyZone, list)
}

const staticSuffix = "static"

func (s *scene) useStaticVolumes(nodes ...string) {
	s.amend("storage: {class: " + s.class(staticSuffix, "kubernetes.io/no-provisioner") + "}")
	for _, node := range nodes {
		s.format(s.offer(node))
	}
}

func (s *scene) offer(node string) lab.StaticVolume {
	v := lab.StaticVolume{Name: s.Cluster.Name + "-" + node, Node: node, Class: s.Cluster.Name + "-" + staticSuffix, Size: 1 << 30}
	s.OnLift(func() { s.Do(func() error { return s.Rig.Lab.Withdraw(s.Ctx, v) }) })
	s.Do(func() error { return s.Rig.Lab.Offer(s.Ctx, v) })
	return v
}

func (s *scene) format(v lab.StaticVolume) {
	s.Do(func() error {
		_, err := s.Rig.Lab.Format(s.Ctx, v)
		return err
	})
}
