profiles: [{schedulerName: shop}]
plugins: {extends: default}
