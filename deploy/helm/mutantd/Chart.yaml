apiVersion: v2
name: mutantd
description: Runs many variants of one Deployment, and changes them at run time.
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
