# The whole project is scanned, because a finding in one file can depend on the others.
- id: offramp-scan
  name: offramp scan
  description: Stop a commit with code that will break on an Ascend NPU or a Gaudi HPU
  entry: offramp scan .
  language: python
  pass_filenames: false
