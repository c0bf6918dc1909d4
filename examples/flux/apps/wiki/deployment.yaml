# Neither tool needs to wait for the other: the pod starts once pgkeel has written the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wiki
spec:
  selector:
    matchLabels: {app: wiki}
  template:
    metadata:
      labels: {app: wiki}
    spec:
      containers:
        - name: wiki
          image: registry.example.com/wiki:1.0
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: wiki-database, key: uri}
