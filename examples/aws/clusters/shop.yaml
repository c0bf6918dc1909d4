apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
  namespace: prod
spec:
  instances: 3
  postgres:
    image: postgres:18
    parameters:
      random_page_cost: 1.1
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 8Gi}
  # pgkeel makes a StorageClass of this, whose volumes are made in their pod's zone.
  storage:
    size: 100Gi
    maxSize: 500Gi
    provisioner: ebs.csi.aws.com
    parameters: {type: gp3, encrypted: "true"}
  # Separate zones are preferred anyway. This requires them, so each commit is in two.
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: topology.kubernetes.io/zone
          labelSelector:
            matchLabels: {pgkeel.dev/cluster: shop}
  # With no credentials, the pods reach the bucket as this account. See ../service-account.yaml.
  serviceAccountName: shop-backups
  backup:
    url: s3://example-backups/postgres
    region: eu-west-1
    keep: 30d
  services:
    shop-vpc:
      type: LoadBalancer
      hosts: {shop.db.example.com: true}
      sourceRanges: {10.0.0.0/16: true}
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-type: external
        service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
        service.beta.kubernetes.io/aws-load-balancer-scheme: internal
