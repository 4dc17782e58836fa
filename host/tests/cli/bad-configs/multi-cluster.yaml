remoteClusters:
  edge: {baseUri: "127.0.0.1:8081"}
