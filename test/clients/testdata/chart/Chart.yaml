apiVersion: v2
name: shop
description: A server that dies at once on SIGTERM, with a hook, a test and a custom resource.
version: 1.0.0
kubeVersion: ">=1.30.0"
