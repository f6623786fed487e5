apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, services.yaml]
# The generated name holds a hash, so a changed config rolls the pods.
configMapGenerator:
  - name: backstop
    files: [backstop.toml]
images:
  # Name the image that you pushed.
  - name: backstop
    newName: backstop
    newTag: 0.1.0
