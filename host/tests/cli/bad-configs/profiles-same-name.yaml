profiles:
  - {schedulerName: shop}
  - {schedulerName: shop}
