schedulerName: berth
comitCandidateNodes: 3
