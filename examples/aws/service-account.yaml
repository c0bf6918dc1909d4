# pgkeel applies only its own kinds, so apply this with kubectl. The role must list, read, write and delete under the prefix.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop-backups
  namespace: prod
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/shop-backups
