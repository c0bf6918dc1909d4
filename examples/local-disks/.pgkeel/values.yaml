# The values of the Helm chart, but for git.url. The pgkeel command reads them too.
git:
  path: clusters
namespaces:
  - prod
