remoteClusters:
  edge: {baseUri: "http://127.0.0.1:8081"}
