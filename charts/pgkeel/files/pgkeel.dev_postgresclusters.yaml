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
    - jsonPath: .status.archive.lastBackup
      name: Backup
      type: date
    - jsonPath: .spec.postgres.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .spec.storage.size
      name: Size
      priority: 1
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
              backup:
                description: Backup turns on WAL archiving and base backups.
                properties:
                  ca:
                    description: CA holds the certificate of a private authority.
                      Its key is ca.crt unless another is named.
                    properties:
                      key:
                        description: Key is the key in it.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                    required:
                    - secret
                    type: object
                  credentials:
                    description: Credentials are static keys. Without them the pod's
                      cloud identity serves.
                    properties:
                      idKey:
                        description: |-
                          IDKey is the key of the access key's ID, by default AWS_ACCESS_KEY_ID, or of the Azure account's name, by
                          default AZURE_STORAGE_ACCOUNT.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                      secretKey:
                        description: |-
                          SecretKey is the key of the secret: by default AWS_SECRET_ACCESS_KEY, AZURE_STORAGE_KEY, or credentials.json
                          for Google's service account file.
                        type: string
                    required:
                    - secret
                    type: object
                  encryption:
                    description: 'Encryption holds age identities: the first encrypts,
                      any decrypts. Its key is age.key unless another is named.'
                    properties:
                      key:
                        description: Key is the key in it.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                    required:
                    - secret
                    type: object
                  endpoint:
                    description: Endpoint is that of a store other than the cloud's
                      own.
                    type: string
                  keep:
                    description: Keep is how far back a restore must reach, such as
                      36h, 14d or 4w. The default is 14d.
                    type: string
                  pathStyle:
                    description: PathStyle puts the bucket's name in the path and
                      not in the host name. It is the default with an endpoint.
                    type: boolean
                  region:
                    description: Region is that of an S3 bucket.
                    type: string
                  schedule:
                    description: 'Schedule is when to take a base backup: the five
                      fields of cron, minutes first. The default is daily at 02:00.'
                    type: string
                  timeZone:
                    description: TimeZone is that of both schedules, such as Europe/Berlin.
                      The default is UTC.
                    type: string
                  url:
                    description: URL is s3://bucket/prefix, azblob://container/prefix
                      or gs://bucket/prefix. Any number of clusters may share one.
                    type: string
                  verify:
                    description: Verify is when to restore the latest backup into
                      a scratch pod and check it. The default is never.
                    type: string
                required:
                - url
                type: object
              databases:
                additionalProperties:
                  description: Database is a PostgreSQL database.
                  properties:
                    collate:
                      description: Collate takes the place of Locale for sorting.
                      type: string
                    ctype:
                      description: CType takes the place of Locale for character classes.
                      type: string
                    drop:
                      description: Drop removes the database with all its data.
                      type: boolean
                    encoding:
                      description: Encoding applies when it is created. The default
                        is UTF8.
                      type: string
                    extensions:
                      additionalProperties:
                        description: Extension is an extension in one database.
                        properties:
                          drop:
                            description: Drop removes the extension, unless something
                              depends on it.
                            type: boolean
                          schema:
                            description: Schema is where it is installed.
                            type: string
                          version:
                            description: Version is the one to install or to update
                              to. The default is the image's at the time of installing.
                            type: string
                        type: object
                      description: Extensions are its extensions by name.
                      type: object
                    icuLocale:
                      description: ICULocale, such as en-US, sorts by ICU and not
                        by the C library. It needs PostgreSQL 15.
                      type: string
                    initSQL:
                      description: InitSQL is run once, by the superuser and in one
                        transaction, when the database is created.
                      type: string
                    locale:
                      description: Locale applies when it is created, to sorting and
                        to character classes. The default is C.UTF-8.
                      type: string
                    owner:
                      description: Owner is the role that owns it. The default has
                        the database's name.
                      type: string
                  type: object
                description: Databases are the databases by name. With none, there
                  is one called app.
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
              import:
                description: Import starts the cluster from a PostgreSQL server that
                  runs elsewhere.
                properties:
                  ca:
                    description: CA holds the certificate of the server's authority.
                      Its key is ca.crt unless another is named.
                    properties:
                      key:
                        description: Key is the key in it.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                    required:
                    - secret
                    type: object
                  certificate:
                    description: Certificate names a Secret with the role's tls.crt
                      and tls.key.
                    type: string
                  host:
                    description: Host is the server's name or address.
                    type: string
                  method:
                    description: Method is physical (clone and follow until a cutover)
                      or logical (dump and restore).
                    enum:
                    - physical
                    - logical
                    type: string
                  password:
                    description: Password is the role's.
                    properties:
                      key:
                        description: Key is the key in it. The default is password.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                    required:
                    - secret
                    type: object
                  port:
                    description: Port is 5432 unless given.
                    format: int32
                    type: integer
                  sslMode:
                    description: SSLMode is libpq's. The default is verify-full with
                      a CA, and require without.
                    enum:
                    - disable
                    - require
                    - verify-ca
                    - verify-full
                    type: string
                  user:
                    description: User is a role that may replicate (physical) or a
                      superuser (logical). The default is postgres.
                    type: string
                required:
                - host
                - method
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
              networkPolicy:
                description: NetworkPolicy, if present, closes the pods to all but
                  pgkeel and the clients that it names.
                properties:
                  clients:
                    additionalProperties:
                      description: Peer is some pods, or a range of addresses.
                      properties:
                        cidr:
                          description: CIDR is a range of addresses, in place of pods.
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels are those that the pods must have.
                          type: object
                        namespace:
                          description: Namespace is that of the pods. The default
                            is the cluster's.
                          type: string
                      type: object
                    description: Clients may reach PostgreSQL, by a name of your choice.
                      With none, every pod of the namespace may.
                    type: object
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: NodeSelector holds the labels that an instance's node
                  must have.
                type: object
              pooler:
                description: Pooler runs PgBouncer in front of the primary.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are those of the pods.
                    type: object
                  image:
                    description: Image has pgbouncer on its PATH.
                    type: string
                  instances:
                    description: Instances is the number of PgBouncer pods. The default
                      is 2.
                    format: int32
                    type: integer
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are further labels of the pods.
                    type: object
                  mode:
                    description: Mode is transaction unless given. In session mode
                      a switchover cannot be hidden from clients.
                    enum:
                    - transaction
                    - session
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector holds the labels that a pod's node must
                      have.
                    type: object
                  parameters:
                    additionalProperties:
                      description: Value is a PostgreSQL setting, as text. It may
                        be written as a number or a boolean too.
                      x-kubernetes-preserve-unknown-fields: true
                    description: Parameters are PgBouncer's settings by name.
                    type: object
                  resources:
                    description: Resources are the requests and limits of each pod.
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
                required:
                - image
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
                  preload:
                    additionalProperties:
                      type: boolean
                    description: Preload names the libraries to load at start, each
                      set to true. They load in the order of their names.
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
              restore:
                description: Restore starts the cluster from another's backup.
                properties:
                  cluster:
                    description: Cluster is the other cluster's name.
                    type: string
                  life:
                    description: Life is one of those that pgkeel backups lists. The
                      default is the one that ran at Time, or else the latest.
                    type: string
                  lsn:
                    description: LSN restores up to that position in the log, such
                      as 0/5A003F8.
                    type: string
                  namespace:
                    description: Namespace is the other cluster's. The default is
                      this one's.
                    type: string
                  point:
                    description: Point restores up to the point of that name, made
                      with pg_create_restore_point.
                    type: string
                  store:
                    description: Store holds the other cluster's archive. The default
                      is this one's backup.
                    properties:
                      ca:
                        description: CA holds the certificate of a private authority.
                          Its key is ca.crt unless another is named.
                        properties:
                          key:
                            description: Key is the key in it.
                            type: string
                          secret:
                            description: Secret is the Secret's name.
                            type: string
                        required:
                        - secret
                        type: object
                      credentials:
                        description: Credentials are static keys. Without them the
                          pod's cloud identity serves.
                        properties:
                          idKey:
                            description: |-
                              IDKey is the key of the access key's ID, by default AWS_ACCESS_KEY_ID, or of the Azure account's name, by
                              default AZURE_STORAGE_ACCOUNT.
                            type: string
                          secret:
                            description: Secret is the Secret's name.
                            type: string
                          secretKey:
                            description: |-
                              SecretKey is the key of the secret: by default AWS_SECRET_ACCESS_KEY, AZURE_STORAGE_KEY, or credentials.json
                              for Google's service account file.
                            type: string
                        required:
                        - secret
                        type: object
                      encryption:
                        description: 'Encryption holds age identities: the first encrypts,
                          any decrypts. Its key is age.key unless another is named.'
                        properties:
                          key:
                            description: Key is the key in it.
                            type: string
                          secret:
                            description: Secret is the Secret's name.
                            type: string
                        required:
                        - secret
                        type: object
                      endpoint:
                        description: Endpoint is that of a store other than the cloud's
                          own.
                        type: string
                      pathStyle:
                        description: PathStyle puts the bucket's name in the path
                          and not in the host name. It is the default with an endpoint.
                        type: boolean
                      region:
                        description: Region is that of an S3 bucket.
                        type: string
                      url:
                        description: URL is s3://bucket/prefix, azblob://container/prefix
                          or gs://bucket/prefix. Any number of clusters may share
                          one.
                        type: string
                    required:
                    - url
                    type: object
                  time:
                    description: Time restores the commits up to that moment.
                    format: date-time
                    type: string
                required:
                - cluster
                type: object
              roles:
                additionalProperties:
                  description: Role is a PostgreSQL role.
                  properties:
                    bypassRLS:
                      description: BypassRLS exempts it from row-level security.
                      type: boolean
                    connectionLimit:
                      description: ConnectionLimit bounds its sessions.
                      format: int32
                      type: integer
                    connectionSecret:
                      description: ConnectionSecret names the Secret that pgkeel writes
                        for applications. The default is <cluster>-<role>.
                      type: string
                    createDB:
                      description: CreateDB lets it create databases.
                      type: boolean
                    createRole:
                      description: CreateRole lets it create roles.
                      type: boolean
                    drop:
                      description: Drop removes the role, once it owns nothing.
                      type: boolean
                    memberOf:
                      additionalProperties:
                        type: boolean
                      description: 'MemberOf holds roles by name: true grants one,
                        false revokes it.'
                      type: object
                    noInherit:
                      description: NoInherit keeps it from using the privileges of
                        its groups without SET ROLE.
                      type: boolean
                    noLogin:
                      description: NoLogin makes it a group, with no password and
                        no Secret.
                      type: boolean
                    password:
                      description: Password is a Secret of yours that holds the password.
                        Without it one is generated.
                      properties:
                        key:
                          description: Key is the key in it. The default is password.
                          type: string
                        secret:
                          description: Secret is the Secret's name.
                          type: string
                      required:
                      - secret
                      type: object
                    replication:
                      description: Replication lets it stream changes.
                      type: boolean
                    superuser:
                      description: Superuser lets it do anything, which includes running
                        programs in the pod.
                      type: boolean
                  type: object
                description: Roles are the roles by name. The owner of a declared
                  database needs no entry.
                type: object
              secretAnnotations:
                additionalProperties:
                  type: string
                description: SecretAnnotations are those of the connection Secrets.
                type: object
              secretLabels:
                additionalProperties:
                  type: string
                description: SecretLabels are further labels of the connection Secrets.
                type: object
              serviceAccountName:
                description: ServiceAccountName is that of the pods, for a cloud identity.
                  They get no Kubernetes token.
                type: string
              services:
                additionalProperties:
                  description: Service is a further way to a cluster.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: Annotations are the Service's.
                      type: object
                    hosts:
                      additionalProperties:
                        type: boolean
                      description: Hosts are further DNS names by which clients reach
                        it, each set to true. The certificate carries them.
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are the Service's.
                      type: object
                    sourceRanges:
                      additionalProperties:
                        type: boolean
                      description: SourceRanges are the CIDRs that a LoadBalancer
                        admits, each set to true.
                      type: object
                    to:
                      description: To is rw, ro, r or pooler. The default is rw.
                      enum:
                      - rw
                      - ro
                      - r
                      - pooler
                      type: string
                    type:
                      description: Type is ClusterIP unless given. ExternalName makes
                        it a second name in DNS for the cluster's own Service.
                      enum:
                      - ClusterIP
                      - NodePort
                      - LoadBalancer
                      - ExternalName
                      type: string
                  type: object
                description: Services are further Services, by their names.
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
              superuser:
                description: Superuser, if present, lets the role postgres log in
                  with a password.
                properties:
                  connectionSecret:
                    description: ConnectionSecret names the Secret that pgkeel writes
                      for applications. The default is <cluster>-<role>.
                    type: string
                  password:
                    description: Password is a Secret of yours that holds the password.
                      Without it one is generated.
                    properties:
                      key:
                        description: Key is the key in it. The default is password.
                        type: string
                      secret:
                        description: Secret is the Secret's name.
                        type: string
                    required:
                    - secret
                    type: object
                type: object
              tls:
                description: TLS is a server certificate of your own, in place of
                  pgkeel's.
                properties:
                  secret:
                    description: Secret names a Secret with tls.crt, tls.key and ca.crt,
                      as cert-manager writes it.
                    type: string
                required:
                - secret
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
              archive:
                description: Archive is what the bucket holds.
                properties:
                  failing:
                    description: Failing says why WAL is not reaching the bucket.
                    type: string
                  lastBackup:
                    description: LastBackup is when the latest complete backup ended.
                    type: string
                  life:
                    description: Life names the cluster's folder in the archive.
                    type: string
                  restorableFrom:
                    description: RestorableFrom is the earliest time that can be restored.
                      It is absent until the first backup is complete.
                    type: string
                  restorableUntil:
                    description: RestorableUntil is the latest, while archiving fails.
                      Otherwise that is within a minute of now.
                    type: string
                type: object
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
                    blank:
                      description: Blank says that its agent has found no data on
                        its volume.
                      type: boolean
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
              verification:
                description: Verification is the last check of a backup.
                properties:
                  message:
                    description: Message says what was checked, or what is wrong.
                    type: string
                  succeeded:
                    type: boolean
                  time:
                    description: Time is when it ended.
                    type: string
                required:
                - succeeded
                - time
                type: object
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
