plugins: {filter: [{name: Rule}]}
pluginsConfig:
  - name: Rule
    source: ftp://example.com/Rule.wasm
