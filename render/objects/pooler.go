package objects

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
)

func (c Cluster) poolerSelector() map[string]string {
	return map[string]string{names.LabelPooler: c.Name}
}

func (c Cluster) pooler() []metav1.Object {
	if c.Spec.Pooler == nil {
		return nil
	}
	return []metav1.Object{
		c.poolerSettings(), c.poolerDeployment(), c.serviceTo(api.ReachPooler, c.Pooler()), c.budget(c.Pooler(), c.poolerSelector(), 1),
	}
}

// poolerSettings are kept out of the pod template, because replacing a pod ends its clients' connections.
func (c Cluster) poolerSettings() *corev1.ConfigMap {
	settings := bouncer.Settings{Format: bouncer.Format, Mode: cmp.Or(c.Spec.Pooler.Mode, bouncer.Transaction), Parameters: map[string]string{}}
	for name, value := range c.Spec.Pooler.Parameters {
		settings.Parameters[name] = string(value)
	}
	text, _ := json.Marshal(settings) // it holds only text
	return c.ConfigMap(c.Pooler(), map[string]string{names.KeyPooler: string(text)})
}

func (c Cluster) poolerDeployment() *appsv1.Deployment {
	replicas := cmp.Or(c.Spec.Pooler.Instances, new(int32(api.DefaultPoolers)))
	if *c.Spec.Instances == 0 {
		replicas = c.Spec.Instances
	}
	own := meta(c.Cluster, c.Pooler())
	own.Labels["app.kubernetes.io/name"] = "pgbouncer"
	labels := over(c.Spec.Pooler.Labels, over(own.Labels, c.poolerSelector()))
	delete(labels, names.LabelCluster)
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: own,
		Spec: appsv1.DeploymentSpec{
			Replicas: replicas,
			Selector: &metav1.LabelSelector{MatchLabels: c.poolerSelector()},
			Strategy: appsv1.DeploymentStrategy{
				Type:          appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))},
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: c.Spec.Pooler.Annotations},
				Spec:       c.poolerPod(),
			},
		},
	}
}

func (c Cluster) poolerPod() corev1.PodSpec {
	declared, instance := c.Spec.Pooler, c.PodTemplate().Spec
	installer := c.installer()
	installer.Resources = declared.Resources
	pod := corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(60)),
		SecurityContext:               instance.SecurityContext,
		PriorityClassName:             instance.PriorityClassName,
		ImagePullSecrets:              instance.ImagePullSecrets,
		NodeSelector:                  declared.NodeSelector,
		Affinity:                      c.poolerAffinity(),
		InitContainers:                []corev1.Container{installer},
		Containers:                    []corev1.Container{c.pgbouncer()},
		Volumes: []corev1.Volume{
			{Name: names.BinVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
			{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: c.PoolerSecret(), DefaultMode: new(int32(0o440))}}},
			{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: c.Pooler()}}}},
		},
	}
	for _, name := range slices.Sorted(maps.Keys(declared.Tolerations)) {
		pod.Tolerations = append(pod.Tolerations, declared.Tolerations[name])
	}
	return pod
}

// poolerAffinity keeps the poolers apart, and then off the instances' nodes: a pooler that dies with the primary
// cannot tell its clients so.
func (c Cluster) poolerAffinity() *corev1.Affinity {
	avoid := func(pods map[string]string, key string, weight int32) corev1.WeightedPodAffinityTerm {
		term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: pods}}
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: term}
	}
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			avoid(c.poolerSelector(), corev1.LabelHostname, 100),
			avoid(c.poolerSelector(), corev1.LabelTopologyZone, 25),
			avoid(c.selector(), corev1.LabelHostname, 50),
		},
	}}
}

func (c Cluster) pgbouncer() corev1.Container {
	return corev1.Container{
		Name:    names.PoolerContainer,
		Image:   c.Spec.Pooler.Image,
		Command: []string{path.Join(names.BinDir, path.Base(names.ImageAgent)), "pool"},
		Env:     []corev1.EnvVar{{Name: names.EnvNamespace, Value: c.Namespace}, {Name: names.EnvCluster, Value: c.Name}},
		Ports: []corev1.ContainerPort{
			{Name: "postgres", ContainerPort: names.PostgresPort, Protocol: corev1.ProtocolTCP},
			{Name: "probe", ContainerPort: names.ProbePort, Protocol: corev1.ProtocolTCP},
		},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: names.ReadyPath, Port: intstr.FromInt32(names.ProbePort)}},
			PeriodSeconds:    2,
			TimeoutSeconds:   2,
			FailureThreshold: 3,
		},
		Resources:                c.Spec.Pooler.Resources,
		SecurityContext:          restricted(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts: []corev1.VolumeMount{
			{Name: names.BinVolume, MountPath: names.BinDir, ReadOnly: true},
			{Name: "run", MountPath: names.RunDir},
			{Name: "tls", MountPath: names.TLSDir, ReadOnly: true},
			{Name: "settings", MountPath: names.PoolerDir, ReadOnly: true},
		},
	}
}
