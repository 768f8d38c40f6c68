# Two workers of `dlan train`; see docs/distributed.md. Before `kubectl apply -f deploy/train-workers.yaml`:
#   - set `image` to one in which dlan-tf is installed (with the extra `gpu`, for GPUs);
#   - make the claim dlan-data (ReadWriteMany, so that both pods can mount it), and put checkins.csv on it.
# For more workers, raise `completions` and `parallelism`, and add their addresses to TF_CONFIG.
apiVersion: batch/v1
kind: Job
metadata:
  name: dlan-train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # When one worker dies the others exit too, so each such event counts once for every worker.
  backoffLimit: 20
  template:
    metadata:
      labels:
        app: dlan-train
    spec:
      subdomain: dlan-train
      restartPolicy: OnFailure
      # SIGTERM makes the chief write a checkpoint within 16 steps.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: dlan-tf:0.1.0
          command: [dlan, train, /data/checkins.csv, --out, /data/run]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["dlan-train-0.dlan-train:2222", "dlan-train-1.dlan-train:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
          ports:
            - containerPort: 2222
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
            # limits:
            #   nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: dlan-data
---
# Gives each pod the DNS name that TF_CONFIG uses.
apiVersion: v1
kind: Service
metadata:
  name: dlan-train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: dlan-train
  ports:
    - port: 2222
---
# TensorFlow's port has no authentication and runs whatever it is sent, so only the workers may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dlan-train
spec:
  podSelector:
    matchLabels:
      app: dlan-train
  policyTypes: [Ingress]
  # Every port, but only between these pods: NCCL opens ports of its own between GPU workers.
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: dlan-train
