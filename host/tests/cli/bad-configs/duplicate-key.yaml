schedulerName: a
schedulerName: b
