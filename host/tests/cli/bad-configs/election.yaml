leaderElection:
  leaderElect: true
  leaseDuration: 5s
