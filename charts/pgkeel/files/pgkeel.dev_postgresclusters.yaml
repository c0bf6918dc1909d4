---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    helm.sh/resource-policy: keep
  name: postgresclusters.pgkeel.dev
spec:
  group: pgkeel.dev
  names:
    kind: PostgresCluster
    listKind: PostgresClusterList
    plural: postgresclusters
    shortNames:
    - pgc
    singular: postgrescluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.serving
      name: Ready
      type: string
    - jsonPath: .status.primary
      name: Primary
      type: string
    - jsonPath: .status.paused
      name: Paused
      type: string
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: PostgresCluster is a PostgreSQL primary with its standbys.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what people declare about a cluster.
            properties:
              affinity:
                description: Affinity is that of a pod. It adds to pgkeel's preference
                  for separate nodes and zones.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              annotations:
                additionalProperties:
                  type: string
                description: Annotations are those of the pods.
                type: object
              env:
                additionalProperties:
                  description: Variable is the value of an environment variable, or
                    where to find it.
                  properties:
                    configMap:
                      description: ConfigMap names a ConfigMap in the cluster's namespace
                        that holds the value.
                      type: string
                    key:
                      description: Key is the value's key in the Secret or ConfigMap.
                      type: string
                    secret:
                      description: Secret names a Secret in the cluster's namespace
                        that holds the value.
                      type: string
                    value:
                      description: Value is taken as it is written.
                      type: string
                  type: object
                description: Env holds further environment variables of PostgreSQL,
                  by name.
                type: object
              failureTimeout:
                description: FailureTimeout is how long the primary may be silent
                  before its standbys report it lost.
                type: string
              imagePullSecrets:
                additionalProperties:
                  type: boolean
                description: ImagePullSecrets names the Secrets to pull images with,
                  each set to true.
                type: object
              instances:
                description: 'Instances is the number of PostgreSQL servers: one primary,
                  the rest standbys.'
                format: int32
                maximum: 9
                minimum: 0
                type: integer
              labels:
                additionalProperties:
                  type: string
                description: Labels are further labels of the pods.
                type: object
              maintenance:
                additionalProperties:
                  description: Window is a stretch of time that recurs.
                  properties:
                    length:
                      description: Length is how long it stays open.
                      type: string
                    schedule:
                      description: 'Schedule is when it opens: the five fields of
                        cron, minutes first.'
                      type: string
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin. The default
                        is UTC.
                      type: string
                  required:
                  - length
                  - schedule
                  type: object
                description: Maintenance holds, by name, the windows in which a change
                  may restart instances. With none, it may at any time.
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: NodeSelector holds the labels that an instance's node
                  must have.
                type: object
              postgres:
                description: Postgres chooses and configures the server.
                properties:
                  hba:
                    additionalProperties:
                      type: string
                    description: |-
                      HBA holds lines of pg_hba.conf by name. They apply in the order of their names, after pgkeel's own and
                      before the rule that admits any client with TLS and a password.
                    type: object
                  image:
                    description: Image is a stock PostgreSQL image, version 14 to
                      18.
                    type: string
                  parameters:
                    additionalProperties:
                      description: Value is a PostgreSQL setting, as text. It may
                        be written as a number or a boolean too.
                      x-kubernetes-preserve-unknown-fields: true
                    description: Parameters are PostgreSQL settings by name.
                    type: object
                required:
                - image
                type: object
              priorityClassName:
                description: PriorityClassName is that of the pods.
                type: string
              rebuildAfter:
                description: RebuildAfter is how long a standby may be gone before
                  it is rebuilt on a new volume.
                type: string
              resources:
                description: Resources are the requests and limits of each instance.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              storage:
                description: Storage describes each instance's volume.
                properties:
                  class:
                    description: Class names the StorageClass to use or to copy. Without
                      it and a provisioner, the default class serves.
                    type: string
                  maxSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: MaxSize lets pgkeel grow the volumes up to this capacity
                      before they fill.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  parameters:
                    additionalProperties:
                      type: string
                    description: Parameters are handed to Provisioner.
                    type: object
                  provisioner:
                    description: Provisioner, with Parameters, defines a StorageClass
                      in place of Class.
                    type: string
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Size is the capacity of each volume.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  wal:
                    description: WAL gives each instance a second volume, for its
                      write-ahead log.
                    properties:
                      class:
                        description: Class names the StorageClass to use or to copy.
                          The default is that of the data.
                        type: string
                      maxSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: MaxSize lets pgkeel grow the volumes up to this
                          capacity before they fill.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Size is the capacity of each volume.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                    required:
                    - size
                    type: object
                required:
                - size
                type: object
              tolerations:
                additionalProperties:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                description: Tolerations are those of the pods, by a name of your
                  choice.
                type: object
              whenRemoved:
                description: WhenRemoved says what becomes of the cluster once a commit
                  removes its spec. The default is orphan.
                enum:
                - orphan
                - destroy
                type: string
            required:
            - postgres
            - storage
            type: object
          status:
            description: Status is what pgkeel reports about a cluster.
            properties:
              conditions:
                description: Conditions are Ready and Accepted.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instances:
                description: Instances are the pods.
                items:
                  description: Instance is one pod.
                  properties:
                    foreign:
                      description: Foreign says that its volume holds data that is
                        not this cluster's.
                      type: boolean
                    name:
                      type: string
                    node:
                      type: string
                    problem:
                      description: Problem says why the instance takes no clients.
                      type: string
                    progress:
                      description: Progress is how far a clone has come, in steps
                        of ten percent.
                      type: integer
                    repaired:
                      description: Repaired is when its data last came by a rewind
                        or a clone.
                      type: string
                    role:
                      description: Role is "primary" or "standby" while the instance
                        takes clients, and empty otherwise.
                      type: string
                    volumes:
                      additionalProperties:
                        description: Volume is one disk as its agent measures it,
                          coarsely enough to change seldom.
                        properties:
                          fsync:
                            description: Fsync is the 99th percentile of its recent
                              fsyncs, such as "2ms". Every commit waits for one.
                            type: string
                          size:
                            description: Size is that of the file system, in bytes.
                            format: int64
                            type: integer
                          used:
                            description: Used is the percentage in use, rounded up
                              to a multiple of five.
                            type: integer
                        required:
                        - size
                        - used
                        type: object
                      description: Volumes are its disks, by names.DataVolume and
                        names.WALVolume, while its agent is heard.
                      type: object
                    voter:
                      description: Voter says that the instance counts towards commits
                        and failovers.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              message:
                description: Message says what is going on or what is missing.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of this object that
                  the status answers.
                format: int64
                type: integer
              paused:
                description: Paused is the scope of the pause in force.
                type: string
              phase:
                description: Phase sums up the cluster in a word.
                type: string
              primary:
                description: Primary is the primary's pod.
                type: string
              revision:
                description: Revision is the commit that brought the spec in force.
                type: string
              serving:
                description: 'Serving is how many instances take clients, out of how
                  many are wanted: "2/3".'
                type: string
              waiting:
                description: Waiting says what waits for a maintenance window, and
                  until when.
                type: string
              warnings:
                description: Warnings say what needs a person before it becomes a
                  problem.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
