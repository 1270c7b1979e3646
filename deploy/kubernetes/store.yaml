# An S3 store of one MinIO pod, for trials. It has one copy of the data, and MinIO is no longer
# maintained, so use your platform's replicated store for recordings that matter.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: store
spec:
  secretName: store-tls
  dnsNames: [store.voxskim.svc]
  issuerRef: {name: voxskim}
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app.kubernetes.io/name: store}
  ports:
    - {name: s3, port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  serviceName: store
  selector:
    matchLabels: {app.kubernetes.io/name: store}
  template:
    metadata:
      labels: {app.kubernetes.io/name: store}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: store
          image: voxskim-store  # kustomization.yaml says where you pushed it
          args: [/data, "--address=:8333", --certs-dir=/tls]
          env:
            - {name: MINIO_ROOT_USER, valueFrom: {secretKeyRef: {name: voxskim, key: accessKey}}}
            - {name: MINIO_ROOT_PASSWORD, valueFrom: {secretKeyRef: {name: voxskim, key: secretKey}}}
          readinessProbe: {tcpSocket: {port: 8333}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: store-tls
            items: [{key: tls.crt, path: public.crt}, {key: tls.key, path: private.key}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 200Gi}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: store}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/part-of: voxskim}}}]
      ports: [{port: 8333}]
