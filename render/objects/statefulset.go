package objects

import (
	"path"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pgkeel/pgkeel/policy/names"
)

// postgresUser is the user and group of that name in the stock image.
const postgresUser = 999

// StatefulSet runs the instances. Given the live one, it keeps what is not sync's to change: the replicas, which
// are heal's, and the claim templates, which are immutable.
func (c Cluster) StatefulSet(live *appsv1.StatefulSet) *appsv1.StatefulSet {
	claim := c.Claim(names.DataVolume)
	claim.Namespace = ""
	set := &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: meta(c.Cluster, c.Name),
		Spec: appsv1.StatefulSetSpec{
			Replicas:            c.Spec.Instances,
			ServiceName:         c.Headless(),
			Selector:            &metav1.LabelSelector{MatchLabels: c.selector()},
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
				WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: claim.Labels},
				Spec:       c.pod(),
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim},
		},
	}
	if live != nil {
		set.Spec.Replicas = live.Spec.Replicas
		set.Spec.VolumeClaimTemplates = live.Spec.VolumeClaimTemplates
	}
	return set
}

// pod holds nothing that can change without a restart: heal hands parameters and timeouts to the agents.
func (c Cluster) pod() corev1.PodSpec {
	peers := &metav1.LabelSelector{MatchLabels: c.selector()}
	// Spreading is preferred, not required: a volume may pin two pods to a node, and then both must still start.
	apart := func(key string, weight int32) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{
			Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: peers},
		}
	}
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
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				apart(corev1.LabelHostname, 100), apart(corev1.LabelTopologyZone, 50),
			},
		}},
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
		VolumeMounts:    []corev1.VolumeMount{{Name: "bin", MountPath: names.BinDir}},
	}
}

func (c Cluster) postgres() corev1.Container {
	field := func(name, fieldPath string) corev1.EnvVar {
		from := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath}
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: from}}
	}
	return corev1.Container{
		Name:    names.Container,
		Image:   c.Spec.Postgres.Image,
		Command: []string{path.Join(names.BinDir, path.Base(names.ImageAgent)), "run"},
		Env: []corev1.EnvVar{
			{Name: names.EnvNamespace, Value: c.Namespace},
			{Name: names.EnvCluster, Value: c.Name},
			field(names.EnvPod, "metadata.name"),
			field(names.EnvPodIP, "status.podIP"),
			{Name: "PGHOST", Value: names.RunDir},
			{Name: "PGUSER", Value: "postgres"},
		},
		Ports: []corev1.ContainerPort{
			{Name: "postgres", ContainerPort: names.PostgresPort, Protocol: corev1.ProtocolTCP},
			{Name: "agent", ContainerPort: names.AgentPort, Protocol: corev1.ProtocolTCP},
			{Name: "probe", ContainerPort: names.ProbePort, Protocol: corev1.ProtocolTCP},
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
		VolumeMounts: []corev1.VolumeMount{
			{Name: names.DataVolume, MountPath: names.DataDir},
			{Name: "bin", MountPath: names.BinDir, ReadOnly: true},
			{Name: "run", MountPath: names.RunDir},
			{Name: "tls", MountPath: names.TLSDir, ReadOnly: true},
			{Name: "app", MountPath: names.AppDir, ReadOnly: true},
			{Name: "shm", MountPath: "/dev/shm"},
			{Name: "tmp", MountPath: "/tmp"},
		},
	}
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
	secret := func(name, secret string, items ...corev1.KeyToPath) corev1.Volume {
		// PostgreSQL takes a key that root owns only if others cannot read it.
		source := &corev1.SecretVolumeSource{SecretName: secret, Items: items, DefaultMode: new(int32(0o440))}
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: source}}
	}
	return []corev1.Volume{
		empty("bin", corev1.StorageMediumDefault),
		empty("run", corev1.StorageMediumMemory),
		secret("tls", c.TLSSecret()),
		secret("app", c.AppSecret(), corev1.KeyToPath{Key: names.KeyPassword, Path: names.KeyPassword}),
		empty("shm", corev1.StorageMediumMemory),
		empty("tmp", corev1.StorageMediumDefault),
	}
}

// Claim asks for a new volume.
func (c Cluster) Claim(name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: meta(c.Cluster, name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   request(c.Spec.Storage.Size),
		},
	}
	if c.Class != "" {
		claim.Spec.StorageClassName = &c.Class
	}
	return claim
}

// ClaimFor asks for a retained volume.
func (c Cluster) ClaimFor(name string, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	claim := c.Claim(name)
	claim.Spec.VolumeName = volume.Name
	claim.Spec.StorageClassName = &volume.Spec.StorageClassName
	claim.Spec.Resources = request(*volume.Spec.Capacity.Storage())
	return claim
}

func request(size resource.Quantity) corev1.VolumeResourceRequirements {
	return corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}}
}
