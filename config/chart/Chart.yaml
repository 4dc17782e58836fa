apiVersion: v2
name: berth
description: A Kubernetes scheduler whose plugins are hot-reloaded wasm modules
version: 0.1.0
appVersion: 0.1.0
