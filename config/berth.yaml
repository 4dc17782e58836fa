# The default profile, with every module in --plugin-dir. It is what runs without --config.
schedulerName: berth
plugins:
  extends: default
  autoload: true
