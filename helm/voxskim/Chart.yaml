apiVersion: v2
name: voxskim
description: Who speaks when in an investigation's recorded calls
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
