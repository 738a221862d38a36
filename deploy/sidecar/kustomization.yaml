# An app that manages the variants of the Mutation "worker", through a mutantd
# in its own pod. Set the images, and apply it with `kubectl apply -k`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - app.yaml
  - mutation.yaml
  - rbac.yaml
images:
  - name: mutantd
    newName: registry.example.com/mutantd
    newTag: latest
