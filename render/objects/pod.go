package objects

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// postgresUser is the user and group of that name in the stock image. Every other image runs as it too, so that
// changing images never changes who owns the data.
const postgresUser = 999

// PodTemplate holds nothing that can change without a restart: heal hands parameters and timeouts to the agents.
func (c Cluster) PodTemplate() corev1.PodTemplateSpec {
	labels := map[string]string{}
	maps.Copy(labels, c.Spec.Labels)
	maps.Copy(labels, meta(c.Cluster, c.Name).Labels)
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: c.Spec.Annotations}, Spec: c.pod()}
	for _, name := range slices.Sorted(maps.Keys(c.Spec.Tolerations)) {
		template.Spec.Tolerations = append(template.Spec.Tolerations, c.Spec.Tolerations[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Spec.ImagePullSecrets)) {
		if c.Spec.ImagePullSecrets[name] {
			template.Spec.ImagePullSecrets = append(template.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
		}
	}
	return template
}

// affinity prefers separate nodes and zones. It does not require them: a volume may pin two pods to a node,
// and then both must still start.
func (c Cluster) affinity() *corev1.Affinity {
	affinity := cmp.Or(c.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	apart := func(key string, weight int32) corev1.WeightedPodAffinityTerm {
		peers := &metav1.LabelSelector{MatchLabels: c.selector()}
		return corev1.WeightedPodAffinityTerm{
			Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: peers},
		}
	}
	preferred := &affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, apart(corev1.LabelHostname, 100), apart(corev1.LabelTopologyZone, 50))
	return affinity
}

func (c Cluster) pod() corev1.PodSpec {
	peers := &metav1.LabelSelector{MatchLabels: c.selector()}
	return corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(60)),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:        new(true),
			RunAsUser:           new(int64(postgresUser)),
			RunAsGroup:          new(int64(postgresUser)),
			FSGroup:             new(int64(postgresUser)),
			FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		ServiceAccountName: c.Spec.ServiceAccountName,
		PriorityClassName:  c.Spec.PriorityClassName,
		NodeSelector:       c.Spec.NodeSelector,
		Affinity:           c.affinity(),
		// The scheduler skips a node that lacks any of these keys, so zones, which may be absent, go by affinity alone.
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
			TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: peers,
		}},
		InitContainers: []corev1.Container{c.installer()},
		Containers:     []corev1.Container{c.postgres()},
		Volumes:        c.volumes(),
	}
}

func (c Cluster) installer() corev1.Container {
	return corev1.Container{
		Name:            "agent",
		Image:           c.Agent.Name,
		ImagePullPolicy: c.Agent.PullPolicy,
		Command:         []string{names.ImageAgent, "install", names.BinDir},
		// The same resources cost nothing more, and keep the pod's quality of service and any quota satisfied.
		Resources:       c.Spec.Resources,
		SecurityContext: restricted(),
		VolumeMounts:    []corev1.VolumeMount{{Name: names.BinVolume, MountPath: names.BinDir}},
	}
}

func (c Cluster) env() []corev1.EnvVar {
	field := func(name, fieldPath string) corev1.EnvVar {
		from := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath}
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: from}}
	}
	env := []corev1.EnvVar{
		{Name: names.EnvNamespace, Value: c.Namespace},
		{Name: names.EnvCluster, Value: c.Name},
		field(names.EnvPod, "metadata.name"),
		field(names.EnvPodIP, "status.podIP"),
		{Name: "PGHOST", Value: names.RunDir},
		{Name: "PGUSER", Value: "postgres"},
	}
	if limit := c.Spec.Resources.Limits.Memory(); !limit.IsZero() {
		env = append(env, corev1.EnvVar{Name: names.EnvMemory, Value: strconv.FormatInt(limit.Value(), 10)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Spec.Env)) {
		env = append(env, variable(name, c.Spec.Env[name]))
	}
	return env
}

func variable(name string, v api.Variable) corev1.EnvVar {
	var from corev1.EnvVarSource
	switch source := (corev1.LocalObjectReference{Name: cmp.Or(v.Secret, v.ConfigMap)}); {
	case v.Secret != "":
		from.SecretKeyRef = &corev1.SecretKeySelector{LocalObjectReference: source, Key: v.Key}
	case v.ConfigMap != "":
		from.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{LocalObjectReference: source, Key: v.Key}
	default:
		return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(v.Value, "$", "$$")} // Kubernetes would expand $(NAME)
	}
	return corev1.EnvVar{Name: name, ValueFrom: &from}
}

func (c Cluster) postgres() corev1.Container {
	return corev1.Container{
		Name:    names.Container,
		Image:   c.Spec.Postgres.Image,
		Command: []string{path.Join(names.BinDir, path.Base(names.ImageAgent)), "run"},
		Env:     c.env(),
		Ports: []corev1.ContainerPort{
			{Name: "postgres", ContainerPort: names.PostgresPort, Protocol: corev1.ProtocolTCP},
			{Name: "agent", ContainerPort: names.AgentPort, Protocol: corev1.ProtocolTCP},
			{Name: "probe", ContainerPort: names.ProbePort, Protocol: corev1.ProtocolTCP},
			{Name: "metrics", ContainerPort: names.MetricsPort, Protocol: corev1.ProtocolTCP},
		},
		// There is no liveness probe: whether to restart a database is the agent's decision.
		ReadinessProbe: &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: names.ReadyPath, Port: intstr.FromInt32(names.ProbePort)},
			},
			PeriodSeconds:    1,
			FailureThreshold: 3,
		},
		Resources:                c.Spec.Resources,
		SecurityContext:          restricted(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts:             c.mounts(),
	}
}

func (c Cluster) mounts() []corev1.VolumeMount {
	mounts := []corev1.VolumeMount{
		{Name: names.DataVolume, MountPath: names.DataDir},
		{Name: names.BinVolume, MountPath: names.BinDir, ReadOnly: true},
		{Name: "run", MountPath: names.RunDir},
		{Name: "tls", MountPath: names.TLSDir, ReadOnly: true},
		{Name: "keyring", MountPath: names.RingDir, ReadOnly: true},
		{Name: names.BinVolume, MountPath: "/etc/passwd", SubPath: names.UsersFile, ReadOnly: true},
		{Name: "shm", MountPath: "/dev/shm"},
		{Name: "tmp", MountPath: "/tmp"},
	}
	if c.Spec.Storage.WAL != nil {
		mounts = append(mounts, corev1.VolumeMount{Name: names.WALVolume, MountPath: names.WALDir})
	}
	return mounts
}

func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func (c Cluster) volumes() []corev1.Volume {
	empty := func(name string, medium corev1.StorageMedium) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}}
	}
	secret := func(name, secret string) corev1.Volume {
		// PostgreSQL takes a key that root owns only if others cannot read it.
		source := &corev1.SecretVolumeSource{SecretName: secret, DefaultMode: new(int32(0o440))}
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: source}}
	}
	return []corev1.Volume{
		empty(names.BinVolume, corev1.StorageMediumDefault),
		empty("run", corev1.StorageMediumMemory),
		secret("tls", c.TLSSecret()),
		secret("keyring", c.Keyring()),
		empty("shm", corev1.StorageMediumMemory),
		empty("tmp", corev1.StorageMediumDefault),
	}
}
