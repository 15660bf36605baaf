# A Ray cluster for KubeRay's operator. This file is untested. Put in your image (see Dockerfile), and then:
#
#     kubectl create secret generic narxsweep-token --from-literal=token="$(openssl rand -hex 32)"
#     kubectl create secret generic narxsweep-s3 --from-env-file=s3.env
#     kubectl apply -f kuberay.yaml
#     kubectl exec service/narxsweep-head-svc -- narxsweep run recovery executor.address=auto results_dir=s3://BUCKET/recovery
#
# s3.env sets AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and, for a server other than Amazon's,
# AWS_ENDPOINT_URL. Only the head writes results, so the workers get no credentials.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: narxsweep
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    env: &environment
      - {name: RAY_AUTH_MODE, value: token}
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: narxsweep-token, key: token}
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
      - {name: RAY_USAGE_STATS_REPORT_URL, value: disabled}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # the head's cores are the driver's
    template:
      spec:
        containers:
          - name: head
            image: &image YOUR_REGISTRY/narxsweep
            env: *environment
            envFrom:
              - secretRef: {name: narxsweep-s3}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 4
      minReplicas: 0
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: *image
              env: *environment
              resources:
                limits: {cpu: "8", memory: 8Gi}
