plugins:
  score:
    - name: ImageLocality
    - weight: 2
      name: NodeResourceFit
