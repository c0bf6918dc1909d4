apiVersion: v2
name: pgkeel
description: Runs PostgreSQL on Kubernetes from a Git repository
type: application
keywords: [postgresql, gitops, high-availability]
version: 0.2.0
appVersion: dev
