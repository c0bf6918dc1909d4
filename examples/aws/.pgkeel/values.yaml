# The values of the Helm chart, but for git.url. The pgkeel command reads them too.
git:
  path: clusters
namespaces:
  - prod
allow:
  provisioners: [ebs.csi.aws.com]
  endpoints: ["s3://example-*"]
