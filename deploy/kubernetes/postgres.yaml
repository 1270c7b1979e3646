# CloudNativePG: it writes the URL to the Secret postgres-app, and its authority to postgres-ca.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: postgres
spec:
  instances: 3
  imageName: ghcr.io/cloudnative-pg/postgresql:18.6-standard-trixie
  bootstrap:
    initdb: {database: voxskim, owner: voxskim}
  postgresql:
    # A sender deletes its copy once it is acknowledged, so a failover may lose no commit.
    synchronous: {method: any, number: 1}
    parameters:
      max_connections: "200"  # a catalog replica opens up to 20
  storage: {size: 50Gi}
