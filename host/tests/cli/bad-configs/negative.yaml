nodesToSampleBp: -1
