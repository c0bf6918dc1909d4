# The schema of an Operation, which has no CRD to make it from. OperationSchema adds the header, the actions and the target.
description: Operation asks for something to be done once.
type: object
properties:
  spec:
    type: object
    required: [cluster, action, expires]
    properties:
      cluster:
        type: string
        description: Cluster is the cluster's name, or its namespace/name in place of metadata.namespace.
      action:
        type: string
        description: Action is what to do.
      instance:
        type: string
        description: Instance is the pod to restart, to rebuild or to make the primary. Only a rebuild needs one.
      poweredOff:
        type: array
        items: {type: string}
        description: PoweredOff are the pods that a promote goes on without. Their machines must be off.
      target:
        type: object
        description: Target is the point that a restore goes back to. The default is the archive's end.
      token:
        type: string
        description: Token is the one in the cluster's status file, for restore, promote and destroy.
      expires:
        type: string
        format: date-time
        description: Expires is the time after which the Operation no longer starts.
