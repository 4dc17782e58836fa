plugins:
  filter:
    - name: NodeName
    - name: NodeName
