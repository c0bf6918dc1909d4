package main

import "testing"

func TestWhatConvertPrintsIsValid(t *testing.T) {
	t.Parallel()
	const cluster = `{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: shop},
  spec: {imageName: "postgres:17", storage: {size: "${SIZE}"}, logLevel: debug, backup: {barmanObjectStore: {destinationPath: "s3://b"}}}}`
	p := newPerson(t, t.TempDir())
	p.write("old/cluster.yml", cluster)
	p.typed = `{apiVersion: postgresql.cnpg.io/v1, kind: ScheduledBackup, metadata: {name: a}, spec: {cluster: {name: shop}, schedule: "0 15 3 * *"}}`
	out, errs, code := p.try("convert", "old/cluster.yml", "-", "--namespace=prod", "--var=SIZE=5Gi", "--import")
	if contains(t, errs, "dropped: old/cluster.yml: Cluster shop: spec.logLevel", "check: standard input", "!lost:"); code != 0 {
		t.Fatalf("exit %d: %s", code, errs)
	}
	p.write("new/shop.yaml", out)
	p.want(0, "validate new", "prod/shop-keel: valid", "03:15 UTC", "!warning")
	p.want(2, "convert", "there is no Cluster")
	p.want(2, "convert old", "is a directory")
	p.want(2, "convert old/cluster.yml --var SIZE", "NAME=VALUE")
}
