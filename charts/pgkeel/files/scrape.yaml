# For a Prometheus without the Operator. Name the release's namespace and the chart's `namespaces`.
scrape_configs:
  - job_name: pgkeel
    kubernetes_sd_configs:
      - {role: pod, namespaces: {names: [pgkeel-system, prod]}}
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
        regex: postgres;metrics|sync;sync-metrics|heal;heal-metrics
